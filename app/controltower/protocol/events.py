"""What a running job reports."""

from enum import StrEnum
from typing import Any

from controltower.protocol.base import Shape, Text


class EventType(StrEnum):
    OUTPUT = "output"  # lines printed by a command or an agent program, each ending in a newline
    TEXT = "text"  # a piece of the model's narration; consecutive pieces join without a separator
    TOOL = "tool"  # text: one readable line, such as "Edit src/app.py"; data: id, name, input
    TOOL_RESULT = "tool_result"  # text: the trimmed output; data: id, is_error
    TODOS = "todos"  # data: items, each {text, status: pending | in_progress | done}
    STATUS = "status"  # what the job is doing or waiting for, such as "Running setup"
    SUBAGENT = (
        "subagent"  # text: its job, then its answer; data: kind, model, status: started | done | failed
    )
    MEMORY = "memory"  # a note that an agent file keeps for its later jobs; data: agent
    # The server alone writes the rest.
    STATE = "state"  # data: state, and in needs_human the reason's code
    JOB = "job"  # data: role, status
    ACTION = "action"  # something that a person did; data: by
    NOTE = "note"


class Event(Shape):
    type: EventType
    text: Text = ""
    data: dict[str, Any] = {}
    subagent: str | None = None  # the id of the subagent whose transcript this belongs to


class Usage(Shape):
    """What one model call, or one run of an agent CLI, used."""

    model: str
    input_tokens: int = 0  # not counting cached ones
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None  # None: the price is unknown
    notional: bool = False  # covered by a subscription
    subagent: str | None = None


class Checkpoint(Shape):
    entries: list[dict[str, Any]]  # added since the last checkpoint; only the backend reads them
    commit: str | None = None  # the files at this point; None: as at the last checkpoint


class Evidence(Shape):
    """A screenshot or log that a judge keeps."""

    name: Text
    media_type: str  # image/png, image/jpeg or text/plain
    content: bytes
    criterion: str | None = None
