"""The newest events, in memory, so that viewers who keep up cost no query."""

import asyncio
import itertools
from collections import deque
from functools import cached_property

from controltower.protocol.events import Event

_KEPT_BYTES = 8 * 2**20
_KEPT_SECONDS = 3


class StoredEvent(Event):
    id: int
    project_id: str
    task_id: str
    job_id: str | None = None
    at: float

    @cached_property
    def as_json(self) -> str:
        return self.model_dump_json()


class Feed:
    def __init__(self, last_id: int) -> None:
        self.last_id = last_id
        self._forgotten_id = last_id
        self._recent: deque[StoredEvent] = deque()
        self._size = 0
        self._grew = asyncio.Event()

    def publish(self, events: list[StoredEvent]) -> None:
        if not events:
            return
        self._recent.extend(events)
        self._size += sum(map(_weight, events))
        self.last_id = events[-1].id
        stale = events[-1].at - _KEPT_SECONDS
        while self._recent and (self._size > _KEPT_BYTES or self._recent[0].at < stale):
            oldest = self._recent.popleft()
            self._size -= _weight(oldest)
            self._forgotten_id = oldest.id
        self._grew.set()
        self._grew = asyncio.Event()

    def since(self, after: int) -> list[StoredEvent] | None:
        """None if some of them are only in the database by now."""
        if after < self._forgotten_id:
            return None
        return list(itertools.takewhile(lambda event: event.id > after, reversed(self._recent)))[::-1]

    async def wait_beyond(self, after: int) -> None:
        while self.last_id <= after:
            await self._grew.wait()


def _weight(event: StoredEvent) -> int:
    return 1000 + 2 * len(event.as_json)
