"""The one way a task changes: lock it, apply a rule, then store its state, events and jobs together."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, insert, select, update

from controltower.protocol.conversation import CONVERSATION
from controltower.protocol.events import Event, EventType
from controltower.protocol.roles import Role
from controltower.rules.narration import describe_state
from controltower.rules.rights import rank_for
from controltower.rules.task import Context, Order, State, Task, branch_of
from controltower.services.audit import action_by, note_task
from controltower.services.check_runs import report_on
from controltower.services.errors import NotFound
from controltower.services.project import Project
from controltower.services.projects import Projects
from controltower.services.roster import Roster
from controltower.services.tally import tally
from controltower.services.visit import require, visitor
from controltower.store.database import Database, Transaction
from controltower.store.tables import CheckpointRow, DependencyRow, JobRow, Purpose, TaskRow

_SELECT = select(TaskRow).where(col(TaskRow.id) == bindparam("task_id"))
_UPDATE = update(TaskRow).where(col(TaskRow.id) == bindparam("task_id"))


@dataclass
class Held:
    row: TaskRow
    task: Task
    project: Project
    context: Context


def task_row(session: Session, task_id: str) -> TaskRow:
    row = session.exec(_SELECT, params={"task_id": task_id}).first() if task_id.isalnum() else None
    if row is None:
        raise NotFound(f"There is no task {task_id!r}.")
    return row


class Ledger:
    def __init__(self, database: Database, projects: Projects, roster: Roster) -> None:
        self._database, self._projects, self._roster = database, projects, roster
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.listeners: list[Callable[[Project, Task | None, Task], None]] = []  # told before and after
        self.writers: list[Callable[[Transaction, Project, Task], None]] = []  # store more with a new state

    def lock(self, task_id: str) -> asyncio.Lock:
        """Guards a task and its jobs. Never wait for one while holding another."""
        return self._locks.setdefault(task_id, asyncio.Lock())

    def load(self, session: Session, task_id: str) -> Held:
        row = task_row(session, task_id)
        task, project = Task.model_validate_json(row.data), self._projects[row.project_id]
        baseline = report_on(session, project, task.base.tree) if task.base else None
        return Held(row, task, project, project.context(baseline))

    @asynccontextmanager
    async def hold(self, task_id: str) -> AsyncIterator[Held]:
        async with self.lock(task_id):
            yield await self._database.read(lambda session: self.load(session, task_id))

    async def apply(
        self, task_id: str, decide: Callable[[Task, Context], Task], event: Event | None = None
    ) -> None:
        async with self.hold(task_id) as held:
            if (decided := decide(held.task, held.context)) != held.task:
                await self.save(held, decided, event)

    async def save(
        self,
        held: Held,
        task: Task,
        event: Event | None = None,
        also: Callable[[Transaction], object] | None = None,
        ended: JobRow | None = None,
    ) -> None:
        """`ended` is a job that `also` closes."""
        before, row = held.task, held.row
        if event and (person := visitor()) and (action := action_by(person.name, event)):
            require(person, rank_for(action), row.project_id, task.id)  # so that no way in can forget to
        if task.change and task.head != before.head:
            await self.move_branch(held.project, task)
        columns = _columns(task)
        if task.state == before.state:
            del columns["state_since"]
        jobs = [
            job for job in self._roster.of_task(task.id) if job.purpose == Purpose.ORDER and job is not ended
        ]

        def write(transaction: Transaction) -> None:
            if event:
                transaction.record(row.project_id, task.id, event)
            if also:
                also(transaction)
            tally(transaction, row, before, task, columns["updated_at"])
            transaction.run(_UPDATE, {"task_id": task.id, **columns})
            note_task(transaction, row.project_id, before, task, event)
            self._follow(transaction, held.project, row.number, before, task, jobs)

        await self._database.write(write)
        row.sqlmodel_update(columns)
        held.task = task

    async def move_branch(self, project: Project, task: Task) -> None:
        assert task.head
        await asyncio.to_thread(project.mirror.set_ref, f"refs/heads/{branch_of(task.id)}", task.head.commit)

    def create(
        self, transaction: Transaction, project: Project, task: Task, body: str, key: str | None
    ) -> TaskRow:
        values = {
            "id": task.id,
            "project_id": project.id,
            "idempotency_key": key,
            "body": body,
            **_columns(task),
        }
        values["created_at"] = values["updated_at"]
        number = transaction.run(insert(TaskRow).returning(col(TaskRow.number)), values).scalar_one()
        for needed in task.depends_on:
            transaction.add(DependencyRow(needs_id=needed, task_id=task.id))
        note_task(transaction, project.id, None, task, None)
        self._follow(transaction, project, number, None, task, [])
        return TaskRow(number=number, **values)

    def _follow(
        self,
        transaction: Transaction,
        project: Project,
        number: int,
        before: Task | None,
        task: Task,
        jobs: list[JobRow],
    ) -> None:
        """Makes the task's jobs match its orders, and says what changed."""
        wanted = {order.id: order for order in task.live_orders}
        for job in jobs:
            if wanted.pop(job.id, None) is None:
                self._roster.withdraw(transaction, job)
            elif job.priority != task.priority:
                self._roster.update(transaction, job, priority=task.priority)
        for order in wanted.values():
            self._roster.add(transaction, _job_for(project, number, task, order))
            if order.resumes:
                saved = update(CheckpointRow).where(col(CheckpointRow.job_id) == order.resumes)
                transaction.run(saved.values(job_id=order.id, inherited=True, commit=None))
        if before is None or (task.state, task.reason) != (before.state, before.reason):
            data = {"state": task.state} | ({"reason": task.reason.code} if task.reason else {})
            event = Event(type=EventType.STATE, text=describe_state(task), data=data)
            transaction.record(project.id, task.id, event)
            for write in self.writers:
                write(transaction, project, task)
        if task.state is State.DONE:
            finished = select(JobRow.id).where(JobRow.task_id == task.id)
            transaction.run(delete(CheckpointRow).where(col(CheckpointRow.job_id).in_(finished)))
        transaction.after_commit(lambda: [listener(project, before, task) for listener in self.listeners])


def _columns(task: Task) -> dict[str, Any]:
    now = time.time()
    return {
        "title": task.title,
        "state": CONVERSATION if task.conversation and not task.reason else task.state,
        "reason_code": task.reason.code if task.reason else None,
        "priority": task.priority,
        "budget_usd": task.budget_usd,
        "approved_at": task.approval.at if task.approval else None,
        "updated_at": now,
        "state_since": now,
        "data": task.model_dump_json(exclude_defaults=True),
    }


def _job_for(project: Project, number: int, task: Task, order: Order) -> JobRow:
    uses_commands = order.role not in (Role.CHECKS, Role.RESEARCHER)
    return JobRow(
        id=order.id,
        project_id=project.id,
        task_id=task.id,
        role=order.role,
        step=order.step,
        agent=order.agent,
        proof=order.proof,
        round=task.round,
        priority=task.priority,
        task_number=number,
        needs_baseline=uses_commands and not task.has_work and not task.ignores_baseline,
        created_at=time.time(),
    )
