"""A task's history as its page shows it: what people did, and each job's log from the end backwards."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from sqlmodel import Session, col, or_, select

from controltower.protocol.events import EventType
from controltower.services.history import as_event
from controltower.services.views import JobView
from controltower.store.database import Database
from controltower.store.feed import StoredEvent
from controltower.store.tables import EventRow

_MOST_EVENTS = 300
_MOST_CHARACTERS = 48_000
_PROSE = (EventType.TEXT, EventType.OUTPUT)


@dataclass(frozen=True)
class Excerpt:
    entries: list[StoredEvent]  # oldest first; a run of pieces is one entry, with its first piece's id
    has_earlier: bool


def excerpt(newest_first: Iterable[StoredEvent]) -> Excerpt:
    """As much of a log's end as a page should be given at once."""
    entries: list[StoredEvent] = []
    size = 0
    for count, event in enumerate(newest_first):
        if count >= _MOST_EVENTS or size >= _MOST_CHARACTERS:
            return Excerpt(entries[::-1], has_earlier=True)
        size += len(event.text)
        after = entries[-1] if entries else None
        if after and event.type in _PROSE and (event.type, event.subagent) == (after.type, after.subagent):
            entries[-1] = event.model_copy(update={"text": event.text + after.text})
        else:
            entries.append(event)
    return Excerpt(entries[::-1], has_earlier=False)


def thread_of(event: StoredEvent) -> str | None:
    """The subagent in whose log it stands. A subagent's errand and answer stand in its parent's."""
    return None if event.type is EventType.SUBAGENT else event.subagent


@dataclass
class Subagent:
    job_id: str | None
    id: str | None
    kind: str
    errand: str
    status: str = ""


@dataclass
class Timeline:
    database: Database

    async def log(self, task_id: str, job_id: str, thread: str | None, before: int) -> Excerpt:
        query = select(EventRow).filter_by(task_id=task_id, job_id=job_id).where(EventRow.id < before)
        if thread:
            query = query.where(EventRow.subagent == thread, EventRow.type != EventType.SUBAGENT)
        else:
            query = query.where(or_(col(EventRow.subagent).is_(None), EventRow.type == EventType.SUBAGENT))
        query = query.order_by(col(EventRow.id).desc()).limit(_MOST_EVENTS + 1)

        def read(session: Session) -> Excerpt:
            with closing(session.exec(query.execution_options(yield_per=20))) as rows:
                return excerpt(map(as_event, rows))

        return await self.database.read(read)

    async def subagents(self, task_id: str) -> list[Subagent]:
        query = (
            select(EventRow)
            .filter_by(task_id=task_id, type=EventType.SUBAGENT)
            .where(col(EventRow.subagent).is_not(None))
            .order_by(col(EventRow.id))
        )
        found: dict[tuple[str | None, str | None], Subagent] = {}
        for event in await self.database.read(lambda s: [as_event(row) for row in s.exec(query.limit(400))]):
            first = Subagent(event.job_id, event.subagent, event.data.get("kind", ""), event.text)
            found.setdefault((event.job_id, event.subagent), first).status = event.data.get("status", "")
        return list(found.values())

    async def milestones(self, task_id: str) -> list[StoredEvent]:
        """The latest events that belong to no job."""
        query = select(EventRow).filter_by(task_id=task_id, job_id=None).order_by(col(EventRow.id).desc())
        return await self.database.read(lambda s: [as_event(row) for row in s.exec(query.limit(200))][::-1])


@dataclass
class Share:
    """What one role, or its subagents, spent on one model."""

    role: str
    subagents: bool
    model: str
    tokens: int = 0
    cost_usd: float = 0
    unpriced: bool = False
    notional: bool = False


def cost_by_role(jobs: Iterable[JobView]) -> list[Share]:
    shares: dict[tuple[str, bool, str], Share] = {}
    for cost in (cost for job in jobs for cost in job.costs):
        key = (cost.role, bool(cost.subagent), cost.model)
        share = shares.setdefault(key, Share(*key))
        share.tokens += cost.input_tokens + cost.output_tokens
        share.tokens += cost.cache_read_tokens + cost.cache_write_tokens
        share.cost_usd += cost.cost_usd or 0
        share.unpriced |= cost.cost_usd is None
        share.notional |= cost.notional
    return list(shares.values())
