"""Reading projects, tasks, jobs and workers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Integer, cast
from sqlmodel import Session, col, func, select

from controltower.protocol.checks import CheckReport
from controltower.rules.admission import Floor
from controltower.rules.lifecycle.actions import allowed_actions
from controltower.rules.lifecycle.delivery import goes_by_forge
from controltower.rules.rights import Person
from controltower.rules.task import Invalid, State, Task, branch_of
from controltower.services.dispatch import Dispatcher
from controltower.services.errors import NotFound
from controltower.services.fleet import Fleet
from controltower.services.ledger import Ledger, task_row
from controltower.services.project import Project
from controltower.services.projects import Projects
from controltower.services.roster import Roster
from controltower.services.search import Filter
from controltower.services.spending import Spending
from controltower.services.views import (
    AttachmentView,
    Cost,
    DiffSize,
    JobView,
    Page,
    ProjectView,
    TaskView,
    WorkerView,
)
from controltower.store.database import Database
from controltower.store.tables import AttachmentRow, JobRow, JobStatus, Purpose, SpendRow, TaskRow

Item = TypeVar("Item")
_COLUMNS = [getattr(TaskRow, name) for name in TaskRow.model_fields]  # plain rows load faster than models


def position_of(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise Invalid("`after` is not a cursor that this server gave out.")
    return int(cursor or 0)


def page_of(items: Sequence[Item], limit: int, cursor_of: Callable[[Item], int]) -> Page[Item]:
    """`items` holds one more than the limit if there is a next page."""
    more = len(items) > limit
    return Page.model_construct(
        items=list(items[:limit]), next=str(cursor_of(items[limit - 1])) if more else None
    )


def slice_of(items: Sequence[Item], after: str | None, limit: int) -> Page[Item]:
    start = position_of(after)
    return page_of(items[start:], limit, lambda _: start + limit)


@dataclass
class Queries:
    database: Database
    projects: Projects
    roster: Roster
    fleet: Fleet
    ledger: Ledger
    dispatcher: Dispatcher
    spending: Spending
    merge_order: Callable[[Project], list[str]]

    def seen_by(self, person: Person) -> list[Project]:
        return [project for project in self.projects if person.sees(project.id)]

    def project(self, project: Project) -> ProjectView:
        return ProjectView(
            **project.row.model_dump(include={"id", "name", "target_branch", "paused"}),
            repo=project.source.shown,
            target_commit=None if project.target.unborn else project.target.tip.commit,
            settings=project.settings,
            commands=project.commands,
            problem=project.unreachable or project.target.problem or project.forge_problem,
            spent_today_usd=self.spending.today(project),
        )

    async def task(self, task_id: str) -> TaskView:
        held = await self.database.read(lambda session: self.ledger.load(session, task_id))
        return self._view(held.row, held.task, self.dispatcher.floor, held.context.baseline)

    def view(self, row: TaskRow) -> TaskView:
        return self.views([row])[0]

    def views(self, rows: Sequence[TaskRow]) -> list[TaskView]:
        floor = cache(self.dispatcher.floor)
        return [self._view(row, Task.model_validate_json(row.data), floor, None) for row in rows]

    async def tasks(
        self,
        projects: Collection[Project],
        wanted: Filter,
        after: str | None,
        limit: int,
        states: Collection[State] = (),
        *,
        newest_first: bool = False,
    ) -> Page[TaskView]:
        number, position = col(TaskRow.number), position_of(after)
        order = number.desc() if newest_first else number
        where = wanted.conditions()
        if position:
            where.append(number < position if newest_first else number > position)

        def read(session: Session) -> Sequence[TaskRow]:
            # Each of these reads one stretch of an index in order. With IN, every match would be sorted.
            first = select(TaskRow.number).where(*where).order_by(order).limit(limit + 1)
            parts = [first.where(TaskRow.state == state) for state in set(states)] or [first]
            numbers = [
                found
                for project in projects
                for part in parts
                for found in session.exec(part.where(TaskRow.project_id == project.id))
            ]
            chosen = sorted(numbers, reverse=newest_first)[: limit + 1]
            return list(session.exec(select(*_COLUMNS).where(number.in_(chosen)).order_by(order)))

        return page_of(self.views(await self.database.read(read)), limit, lambda view: view.number)

    def _view(
        self, row: TaskRow, task: Task, floor: Callable[[], Floor], baseline: CheckReport | None
    ) -> TaskView:
        project, change, jobs = self.projects[row.project_id], task.change, self.roster.of_task(task.id)
        own: dict[str, Any] = {name: getattr(task, name) for name in _FROM_TASK}
        stored: dict[str, Any] = {name: getattr(row, name) for name in _FROM_ROW}
        return TaskView(
            **own,
            **stored,
            max_rounds=max(task.round, project.settings.max_rounds + task.rounds_granted),
            budget_usd=project.settings.task_budget_usd if task.budget_usd is None else task.budget_usd,
            waiting=self._waiting(project, task, jobs, floor),
            delivery="pull_request" if goes_by_forge(task, project.settings) else "merge",
            actions=allowed_actions(task),
            steps_done=list(task.step_work),
            branch=branch_of(task.id) if change else None,
            base_commit=task.base.commit if task.base else None,
            head_commit=change.head.commit if change else None,
            diff_size=DiffSize(
                files=change.file_count, additions=change.additions, deletions=change.deletions
            )
            if change
            else None,
            baseline=baseline if baseline and baseline.results else None,
            report=task.report.summary if task.report else None,
            sources=task.report.sources if task.report else [],
            jobs=[JobView.model_validate(job, from_attributes=True) for job in jobs],
        )

    def _waiting(
        self, project: Project, task: Task, jobs: list[JobRow], floor: Callable[[], Floor]
    ) -> str | None:
        if task.state is State.WAITING:
            return f"Waiting for these tasks to be done: {', '.join(task.depends_on)}."
        own = [job for job in jobs if job.purpose != Purpose.BASELINE]
        if any(job.status == JobStatus.RUNNING for job in own):
            return None
        if cause := next(filter(None, (self.dispatcher.why_waiting(job, floor()) for job in own)), None):
            return cause
        if task.state is State.LANDING and goes_by_forge(task, project.settings) and not project.row.paused:
            pull = task.pull_request
            return project.forge_problem or (
                f"Pull request #{pull.number} awaits merging." if pull else "Opening a pull request."
            )
        if task.state is State.LANDING:
            order = self.merge_order(project)
            place = order.index(task.id) + 1 if task.id in order else len(order) + 1
            return "The project is paused." if project.row.paused else f"Number {place} in the merge queue."
        return None

    async def jobs(self, task_id: str) -> list[JobView]:
        return await self.database.read(lambda session: _jobs(session, task_id))

    async def attachments(self, task_id: str) -> list[AttachmentView]:
        def read(session: Session) -> list[AttachmentView]:
            columns = [getattr(AttachmentRow, name) for name in AttachmentView.model_fields]
            listed = select(*columns).where(AttachmentRow.task_id == task_row(session, task_id).id)
            rows = session.exec(listed.order_by(AttachmentRow.id))
            return [AttachmentView.model_validate(row, from_attributes=True) for row in rows]

        return await self.database.read(read)

    async def attachment(self, task_id: str, attachment_id: int) -> AttachmentRow:
        row = await self.database.read(lambda session: session.get(AttachmentRow, attachment_id))
        if row is None or row.task_id != task_id:
            raise NotFound("This task has no such attachment.")
        return row

    def workers(self) -> list[WorkerView]:
        return [
            WorkerView(
                **worker.hello.model_dump(
                    include={"name", "local", "slots", "browser", "sandbox", "backends"}
                ),
                id=worker.hello.worker_id,
                busy=sum(job.worker_id == worker.hello.worker_id for job in self.roster),
                draining=worker.draining,
                trouble=worker.trouble,
            )
            for worker in self.fleet
        ]


_FROM_ROW = (
    *("number", "project_id", "body", "cost_usd", "unpriced_tokens"),
    *("created_at", "updated_at", "state_since"),
)
_FROM_TASK = (
    *("id", "title", "pipeline", "pipeline_reason", "state", "round", "revision", "reason", "priority"),
    *("models", "depends_on", "submitted_by", "plan", "plan_concerns", "plan_approval", "work", "conflicts"),
    *("verdict", "findings", "approval", "landed_commit", "reverts", "reverted_by", "pull_request"),
    "issue_url",
)


def _jobs(session: Session, task_id: str) -> list[JobView]:
    task_row(session, task_id)
    rows = session.exec(select(JobRow).where(JobRow.task_id == task_id).order_by(col(JobRow.created_at)))
    jobs = {row.id: JobView.model_validate(row, from_attributes=True) for row in rows}
    keys = [col(SpendRow.job_id), col(SpendRow.role), col(SpendRow.subagent), col(SpendRow.model)]
    sums = [
        func.sum(getattr(SpendRow, name)).label(name)
        for name in Cost.model_fields
        if name.endswith(("s", "usd"))
    ]
    totals = select(*keys, *sums, func.max(cast(col(SpendRow.notional), Integer)).label("notional"))  # type: ignore[call-overload]
    for total in session.exec(totals.where(SpendRow.task_id == task_id).group_by(*keys)):
        jobs[total.job_id].costs.append(Cost.model_validate(total, from_attributes=True))
    return list(jobs.values())
