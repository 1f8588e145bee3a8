"""A project's tasks in columns. Only the cards that are shown are read, so a board's size costs little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, func, literal, select

from controltower.rules.backlog import Place, priorities_after_move
from controltower.rules.task import ENDED, NEEDS_A_PERSON, Refused, State
from controltower.services.decisions import Decisions, TaskEdit
from controltower.services.ledger import task_row
from controltower.services.project import Project
from controltower.services.queries import Queries
from controltower.services.search import Filter
from controltower.services.views import TaskView
from controltower.store.database import Database
from controltower.store.tables import TaskRow

COLUMNS = {
    "backlog": (State.BACKLOG, State.WAITING),
    "working": (State.PLANNING, State.IMPLEMENTING, State.VERIFYING, State.LANDING),
    "needs": NEEDS_A_PERSON,
    "done": ENDED,
}
_BY_RANK = (col(TaskRow.priority).desc(), col(TaskRow.number))
_ORDER: dict[str, Sequence[Any]] = {
    "backlog": _BY_RANK,
    "working": _BY_RANK,
    "needs": [col(TaskRow.state_since)],
    "done": [col(TaskRow.state_since).desc()],
}
# A body can be a megabyte, and no card shows it.
_CARD: list[Any] = [
    literal("").label(name) if name == "body" else getattr(TaskRow, name) for name in TaskRow.model_fields
]


@dataclass(frozen=True)
class Column:
    name: str
    count: int
    cards: list[TaskView]


def card_rows(session: Session, where: Sequence[Any], order: Sequence[Any], limit: int) -> list[TaskRow]:
    first = select(TaskRow.number).where(*where).order_by(*order).limit(limit)
    return list(session.exec(select(*_CARD).where(col(TaskRow.number).in_(first)).order_by(*order)))


@dataclass
class Board:
    database: Database
    queries: Queries
    decisions: Decisions

    async def columns(self, project: Project, wanted: Filter, limits: Mapping[str, int]) -> list[Column]:
        where = [TaskRow.project_id == project.id, *wanted.conditions()]

        def read(session: Session) -> list[tuple[str, int, list[TaskRow]]]:
            by_state = select(TaskRow.state, func.count()).where(*where).group_by(TaskRow.state)
            counts, columns = dict(session.exec(by_state).all()), []
            for name, states in COLUMNS.items():
                count = sum(counts.get(state, 0) for state in states)
                here = [*where, col(TaskRow.state).in_(states)]
                rows = card_rows(session, here, _ORDER[name], limits[name]) if count else []
                columns.append((name, count, rows))
            return columns

        return [
            Column(name, count, self.queries.views(rows))
            for name, count, rows in await self.database.read(read)
        ]

    async def cards(self, task_ids: Sequence[str]) -> list[TaskView]:
        if not task_ids:
            return []
        where, order = [col(TaskRow.id).in_(task_ids)], [TaskRow.number]
        return self.queries.views(
            await self.database.read(lambda session: card_rows(session, where, order, len(task_ids)))
        )

    async def move(self, task_id: str, by: str, onto: str | None) -> None:
        """Gives a backlog task the place of the task `onto`, or the top place."""

        def read(session: Session) -> list[Place]:
            places = select(TaskRow.id, TaskRow.priority, TaskRow.number).where(
                TaskRow.project_id == task_row(session, task_id).project_id,
                col(TaskRow.state).in_(COLUMNS["backlog"]),
            )
            return [Place(*row) for row in session.exec(places.order_by(*_BY_RANK))]

        order = await self.database.read(read)
        ids = [place.id for place in order]
        if task_id not in ids or (onto and onto not in ids):
            raise Refused("Only tasks in the backlog can be reordered, and one of these has left it.")
        for moved, priority in priorities_after_move(order, task_id, ids.index(onto) if onto else 0).items():
            await self.decisions.edit(moved, by, TaskEdit(priority=priority))
