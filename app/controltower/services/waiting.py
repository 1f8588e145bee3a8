"""Requests that wait for a task to reach a state, or for its next event."""

import asyncio
from collections.abc import Awaitable, Collection
from contextlib import aclosing, suppress

from controltower.rules.task import ENDED, NEEDS_A_PERSON, State, Task
from controltower.services.history import History
from controltower.services.ledger import Ledger
from controltower.services.project import Project
from controltower.services.queries import Queries, position_of
from controltower.services.views import Page, TaskView
from controltower.store.feed import StoredEvent

MAX_WAIT_SECONDS = 55  # proxies commonly give up on a request at 60
AT_REST = frozenset({*NEEDS_A_PERSON, *ENDED})


class Waiting:
    def __init__(self, ledger: Ledger, queries: Queries, history: History) -> None:
        self._queries, self._history = queries, history
        self._deadlines: set[asyncio.Timeout] = set()
        self._closed = False
        self._waiters: dict[str, dict[asyncio.Event, Collection[State]]] = {}
        ledger.listeners.append(self._task_changed)

    async def until(self, task_id: str, states: Collection[State], seconds: float) -> TaskView:
        """The task once it has reached one of `states` or has ended, or as it is when the time is up."""
        reached, wanted = asyncio.Event(), {*states, *ENDED}
        waiters = self._waiters.setdefault(task_id, {})
        waiters[reached] = wanted
        try:
            if (task := await self._queries.task(task_id)).state in wanted:
                return task
            await self._at_most(seconds, reached.wait())
            return await self._queries.task(task_id)
        finally:
            del waiters[reached]
            if not waiters:
                del self._waiters[task_id]

    async def events(self, task_id: str, after: str | None, limit: int, seconds: float) -> Page[StoredEvent]:
        """A page of the task's events, as soon as there is one to put on it."""
        seen = max(self._history.last_id, position_of(after))
        if (page := await self._history.of_task(task_id, after, limit)).items or not seconds:
            return page
        async with aclosing(self._history.follow(seen, task_id=task_id)) as batches:
            await self._at_most(seconds, anext(batches))
        return await self._history.of_task(task_id, after, limit)

    def close(self) -> None:
        """Answers everybody now, so that they do not hold up a server that is stopping."""
        self._closed = True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def _at_most(self, seconds: float, awaited: Awaitable[object]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._closed else seconds) as deadline:
                self._deadlines.add(deadline)
                try:
                    await awaited
                finally:
                    self._deadlines.discard(deadline)

    def _task_changed(self, project: Project, before: Task | None, task: Task) -> None:
        for reached, wanted in self._waiters.get(task.id, {}).items():
            if task.state in wanted:
                reached.set()
