"""Reading events: a page of the past, or all of them as they come."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from functools import partial

from sqlmodel import Session, col, select

from controltower.services.ledger import task_row
from controltower.services.queries import page_of, position_of
from controltower.services.views import Page
from controltower.store.database import Database
from controltower.store.feed import StoredEvent
from controltower.store.tables import EventRow

_BATCH = 200


def as_event(row: EventRow) -> StoredEvent:
    return StoredEvent.model_validate(row, from_attributes=True)


def stored_events(session: Session, /, after: int, limit: int, **where: str) -> list[StoredEvent]:
    query = (
        select(EventRow).filter_by(**where).where(EventRow.id > after).order_by(col(EventRow.id)).limit(limit)
    )
    return [as_event(row) for row in session.exec(query)]


@dataclass
class History:
    database: Database

    @property
    def last_id(self) -> int:
        return self.database.feed.last_id

    async def of_task(self, task_id: str, after: str | None, limit: int) -> Page[StoredEvent]:
        def read(session: Session) -> list[StoredEvent]:
            return stored_events(
                session, position_of(after), limit + 1, task_id=task_row(session, task_id).id
            )

        return page_of(await self.database.read(read), limit, lambda event: event.id)

    async def follow(self, after: int, **where: str) -> AsyncGenerator[list[StoredEvent], None]:
        """Batches of events after `after`, with no gap and no end. `where` is a project_id or a task_id."""
        feed = self.database.feed
        after, ((column, wanted),) = min(after, feed.last_id), where.items()
        while True:
            await feed.wait_beyond(after)
            reached, recent = feed.last_id, feed.since(after)
            if recent is None:
                events = await self.database.read(partial(stored_events, after=after, limit=_BATCH, **where))
            else:
                events = [event for event in recent if getattr(event, column) == wanted]
            events = events[:_BATCH]
            after = events[-1].id if events else reached
            if events:
                yield events
