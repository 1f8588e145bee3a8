"""The tasks that wait for a person, in every project."""

import time
from dataclasses import dataclass

from sqlmodel import col, select

from controltower.rules.rights import Person, Rank
from controltower.rules.task import NEEDS_A_PERSON, State, Task
from controltower.services.board import card_rows
from controltower.services.project import Project
from controltower.services.queries import Queries
from controltower.services.views import TaskView
from controltower.store.database import Database
from controltower.store.tables import TaskRow

_CALL = [getattr(TaskRow, name) for name in ("id", "project_id", "title", "state", "state_since")]


@dataclass(frozen=True)
class Call:
    task_id: str
    project_id: str
    title: str
    state: str
    at: float


class Inbox:
    """Every page shows their number, so they are kept in memory."""

    def __init__(self, database: Database, queries: Queries) -> None:
        self._database, self._queries = database, queries
        waiting = select(*_CALL).where(col(TaskRow.state).in_(NEEDS_A_PERSON))
        rows = database.read_now(lambda s: s.exec(waiting.order_by(col(TaskRow.state_since))).all())
        self._calls = {row.id: Call(*row) for row in rows}

    def task_changed(self, project: Project, before: Task | None, task: Task) -> None:
        if before is None or before.state != task.state:
            self._calls.pop(task.id, None)
            if task.state in NEEDS_A_PERSON:
                self._calls[task.id] = Call(task.id, project.id, task.title, task.state, time.time())

    def calls(self, person: Person) -> list[Call]:
        """Those that the person's role lets them settle, oldest first."""
        return [
            call
            for call in self._calls.values()
            if person.may(Rank.MEMBER if call.state == State.NEEDS_HUMAN else Rank.APPROVER, call.project_id)
        ]

    async def oldest(self, person: Person, limit: int) -> list[TaskView]:
        where = [col(TaskRow.id).in_([call.task_id for call in self.calls(person)[:limit]])]
        return self._queries.views(
            await self._database.read(lambda s: card_rows(s, where, [TaskRow.state_since], limit))
        )
