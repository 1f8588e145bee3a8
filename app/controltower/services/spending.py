"""Recording what model calls cost, and knowing when to stop."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlmodel import col, func, select, update

from controltower.protocol.events import Usage
from controltower.rules.budget import Spent, has_room, over_budget
from controltower.services.project import Project
from controltower.services.tally import DAY
from controltower.store.database import Database, Transaction
from controltower.store.tables import JobRow, JobStatus, SpendRow, TaskRow


def _today() -> int:
    return int(time.time() // DAY)


class Spending:
    def __init__(self, database: Database) -> None:
        totals = (
            select(SpendRow.project_id, func.sum(SpendRow.cost_usd))
            .where(SpendRow.at >= _today() * DAY)
            .group_by(SpendRow.project_id)
        )
        self._by_day: defaultdict[tuple[str, int], float] = defaultdict(float)
        self._held: dict[str, tuple[JobRow, float]] = {}  # reservations, by attempt
        for project_id, total in database.read_now(lambda session: session.exec(totals).all()):
            self._by_day[project_id, _today()] = total or 0

    def today(self, project: Project) -> float:
        return self._by_day[project.id, _today()]

    def exceeded(self, project: Project, cost_usd: float, unpriced: int, budget: float | None) -> str | None:
        return over_budget(Spent(cost_usd, unpriced, self.today(project)), project.settings, budget)

    def reserve(
        self, project: Project, job: JobRow, usd: float, cost_usd: float, unpriced: int, budget: float | None
    ) -> bool:
        """Holds `usd` for the job's extra model calls, in place of what it held. False if there is no room.

        A job's first call needs no reservation, which is why it can overshoot by that one alone.
        """
        before = self._held.pop(job.attempt_id, (job, 0))[1]
        self._held = {
            attempt: (other, held)
            for attempt, (other, held) in self._held.items()
            if other.attempt_id == attempt and other.status in (JobStatus.RUNNING, JobStatus.STOPPING)
        }
        holds = [(job, usd), *self._held.values()]
        held = Spent(
            task_usd=sum(each for other, each in holds if other.task_id == job.task_id),
            today_usd=sum(each for other, each in holds if other.project_id == project.id),
        )
        room = has_room(Spent(cost_usd, unpriced, self.today(project)), project.settings, budget, held)
        if kept := usd if room else min(usd, before):
            self._held[job.attempt_id] = (job, kept)
        return room

    def record(self, transaction: Transaction, job: JobRow, usage: Sequence[Usage]) -> None:
        if not usage:
            return
        for used in usage:
            where: dict[str, Any] = {
                "project_id": job.project_id,
                "task_id": job.task_id,
                "job_id": job.id,
                "role": job.role,
            }
            transaction.add(SpendRow(**used.model_dump(), **where, at=time.time()))
        cost = sum(used.cost_usd or 0 for used in usage)
        unpriced = sum(
            used.input_tokens + used.output_tokens + used.cache_read_tokens + used.cache_write_tokens
            for used in usage
            if used.cost_usd is None
        )
        transaction.run(
            update(TaskRow)
            .where(col(TaskRow.id) == job.task_id)
            .values(cost_usd=TaskRow.cost_usd + cost, unpriced_tokens=TaskRow.unpriced_tokens + unpriced)
        )

        def count() -> None:
            self._by_day[job.project_id, _today()] += cost

        transaction.after_commit(count)
