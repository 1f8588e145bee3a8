"""Deletes the transcripts of tasks that ended long ago. Their plans, verdicts, evidence and costs stay."""

import time
from functools import partial

from sqlmodel import col, delete, select

from controltower.protocol.conversation import CONVERSATION
from controltower.protocol.events import Event, EventType
from controltower.rules.task import ENDED
from controltower.store.database import Database, Transaction
from controltower.store.tables import EventRow, TaskRow

_IN_TRANSCRIPT = col(EventRow.type).in_(
    (
        EventType.OUTPUT,
        EventType.TEXT,
        EventType.TOOL,
        EventType.TOOL_RESULT,
        EventType.TODOS,
        EventType.STATUS,
    )
)


async def drop_old_transcripts(database: Database, days: float) -> None:
    expired = select(TaskRow.project_id, TaskRow.id).where(
        col(TaskRow.state).in_((*ENDED, CONVERSATION)),
        TaskRow.updated_at < time.time() - days * 86_400,
        select(EventRow.id).where(EventRow.task_id == TaskRow.id, _IN_TRANSCRIPT).exists(),
    )
    note = Event(type=EventType.NOTE, text=f"The transcript was deleted, as they are after {days:g} days.")

    def drop(project_id: str, task_id: str, transaction: Transaction) -> None:
        if transaction.run(expired.where(TaskRow.id == task_id)).first():  # someone may have retried it
            transaction.run(delete(EventRow).where(col(EventRow.task_id) == task_id, _IN_TRANSCRIPT))
            transaction.record(project_id, task_id, note)

    # A write for each task, so that running tasks' writes get their turns in between.
    for project_id, task_id in await database.read(lambda session: session.exec(expired).all()):
        await database.write(partial(drop, project_id, task_id))
