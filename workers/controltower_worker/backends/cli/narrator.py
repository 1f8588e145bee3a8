"""Turns what an agent CLI does into the events that every backend gives."""

from collections.abc import Iterable

from controltower.protocol.base import storable
from controltower.protocol.events import Event, EventType
from controltower_worker.backends.base import AgentJob
from controltower_worker.tools.base import Json
from controltower_worker.tools.events import call_event, headline, result_event, todos_event
from controltower_worker.tools.text import clipped

TODO_STATUSES = {"completed": "done", "in_progress": "in_progress"}


class Narrator:
    def __init__(self, job: AgentJob) -> None:
        self._job = job
        self._worktree = f"{job.sandbox.policy.worktree}/"

    def text(self, piece: str) -> None:
        if piece:
            self._job.emit(Event(type=EventType.TEXT, text=piece))

    def paragraph(self, text: str) -> None:
        self.text(f"{text.strip()}\n\n" if text.strip() else "")

    def status(self, text: str) -> None:
        self._job.emit(Event(type=EventType.STATUS, text=clipped(text, 500)))

    def tool(self, identifier: object, name: str, arguments: Json, title: str = "") -> None:
        line = (title or headline(name, arguments)).replace(self._worktree, "")
        self._job.emit(call_event(str(identifier), name, arguments, line))

    def tool_result(self, identifier: object, text: str, is_error: bool) -> None:
        self._job.emit(result_event(str(identifier), text, is_error))

    def todos(self, entries: Iterable[tuple[object, object]]) -> None:
        """Each entry is a text and its status."""
        items = [
            {"text": storable(str(text)), "status": TODO_STATUSES.get(str(status), "pending")}
            for text, status in entries
        ]
        self._job.emit(todos_event(items))
