"""What a backend gets from the worker, and how it gives up."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from controltower.protocol.brief import Agent, Assignment, Brief
from controltower.protocol.events import Event, Evidence, Usage
from controltower.protocol.guidance import AgentFile
from controltower.protocol.outcome import Failure, FailureKind
from controltower.protocol.results import Result
from controltower_worker.sandbox.base import Completed, Sandbox


class JobFailed(Exception):
    def __init__(self, kind: FailureKind, message: str, until: float | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(kind=kind, message=message, until=until)


class AgentJob(Protocol):
    """A prepared worktree. The runner enforces the stall and time limits, and cancels the backend's task."""

    brief: Brief
    agent: Agent
    assignment: Assignment
    sandbox: Sandbox
    setup_problem: str | None  # the output of a `setup` that failed on this commit

    def emit(self, event: Event) -> None:
        """Queues an event and counts as a sign of life. Stored output is capped."""

    def alive(self) -> None:
        """A sign of life with nothing to show, such as while a tool runs under its own time limit."""

    def spend(self, usage: Usage) -> None:
        """Queues usage. It travels with the next report, so with a checkpoint that follows at once."""

    def keep(self, evidence: Evidence) -> None: ...

    async def check_budget(self) -> None:
        """Call before each model call. Asks the server, and raises JobFailed if the budget is spent."""

    async def reserve(self, usd: float) -> bool:
        """Holds this much of the budget for calls made at once, if there is room."""

    async def checkpoint(self, entries: list[dict[str, Any]], *, files: bool = False) -> None:
        """Returns once the server has stored the entries and, with `files`, the worktree as it is now."""

    async def run_setup(self) -> Completed:
        """Runs the project's `setup` in this worktree, with the network."""

    def take_messages(self) -> list[str]:
        """What people have said to this agent since the last call."""


Backend = Callable[[AgentJob], Awaitable[Result]]


def turn_limit(job: AgentJob, agent: AgentFile | None, usual: int | None = None) -> int:
    """An agent file can lower the project's limit, and never raise it."""
    most = job.brief.limits.turns
    return min((agent and agent.max_turns) or usual or most, most)


def out_of_turns(turns: int) -> JobFailed:
    message = f"The agent used all {turns} turns. Retry to give it more, or split the task."
    return JobFailed(FailureKind.TURN_LIMIT, message)
