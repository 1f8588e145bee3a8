"""Runs a project's merge queue."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlmodel import Session, col, select

from controltower.git.command import GitError
from controltower.git.landing import move_target
from controltower.git.merge import merge_onto
from controltower.protocol.checks import CheckReport
from controltower.protocol.outcome import Snapshot
from controltower.rules.lifecycle import world
from controltower.rules.lifecycle.delivery import goes_by_forge
from controltower.rules.merge_queue import Eject, Land, Moves, TargetIsRed, next_moves, window_size
from controltower.rules.task import Refused, State, Task
from controltower.services.background import Background, Pump
from controltower.services.check_runs import CheckRuns, report_on
from controltower.services.fleet import Fleet
from controltower.services.joining import join_target
from controltower.services.ledger import Ledger
from controltower.services.project import Project
from controltower.services.roster import Roster
from controltower.store.database import Database
from controltower.store.tables import JobRow, JobStatus, Purpose, TaskRow

_REMEMBERED_RESULTS = 6


def queued_tasks(session: Session, project_id: str) -> list[Task]:
    landing = select(TaskRow.data).where(TaskRow.project_id == project_id, TaskRow.state == State.LANDING)
    return [
        Task.model_validate_json(data) for data in session.exec(landing.order_by(col(TaskRow.approved_at)))
    ]


@dataclass
class MergeQueue:
    project: Project
    database: Database
    roster: Roster
    fleet: Fleet
    ledger: Ledger
    check_runs: CheckRuns
    background: Background
    order: list[str] = field(default_factory=list)  # the queued tasks' ids, for cards

    def __post_init__(self) -> None:
        self.pump = Pump(self.background, self._turn)
        self._recent: list[bool] = []
        self._candidates: dict[tuple[object, ...], Snapshot | None] = {}

    async def _turn(self) -> None:
        project = self.project
        queue = await self.database.read(partial(queued_tasks, project_id=project.id))
        queue = [task for task in queue if not goes_by_forge(task, project.settings)]
        self.order = [task.id for task in queue]
        if not queue or project.row.paused:
            self._candidates.clear()
            await self._keep_gates(Moves())
            return
        queued = set(self.order)
        self._candidates = {key: made for key, made in self._candidates.items() if key[1] in queued}
        # A change to the task pokes the pump, so whatever ends this turn early leads to another.
        with suppress(Refused):
            try:
                await self._advance(queue)
            except GitError as error:
                await self._block(queue[0], str(error))

    async def _advance(self, queue: list[Task]) -> None:
        project, first = self.project, queue[0]
        await project.look()
        tip = project.target.tip
        if interrupted := next((task for task in queue if task.moving_to), None):
            moved = await asyncio.to_thread(
                project.mirror.is_ancestor, interrupted.moving_to or "", tip.commit
            )
            await self.ledger.apply(interrupted.id, world.landed if moved else world.did_not_land)
            return
        if project.target.problem:
            raise GitError(project.target.problem)

        fingerprint, gates = project.fingerprint, self._gates()
        busy = sum(job.status != JobStatus.QUEUED and job not in gates for job in self.roster)
        window = window_size(max(0, sum(worker.hello.slots for worker in self.fleet) - busy), self._recent)
        # Gates that already run are worth finishing, even if the window has shrunk.
        window = max(window, sum(job.status == JobStatus.RUNNING for job in gates))
        moves = await asyncio.to_thread(
            next_moves, tip, queue, window, self._candidate, partial(self._report_on, tip)
        )
        await self._keep_gates(moves)
        match moves.first:
            case Land(candidate):
                await self._land(first, tip, candidate, fingerprint)
            case Eject(red):
                await self._eject(first, tip, red)
            case TargetIsRed(red):
                failing = "\n".join(f"`{each.command}`:\n{each.output}" for each in red.failures)
                message = (
                    f"The target itself is red: {project.row.target_branch} fails without this task, "
                    f"which is not to blame. It tries again when the branch moves.\n{failing}"
                )
                await self._block(first, message, red_tip=tip.commit)

    def _report_on(self, tip: Snapshot, subject: Snapshot) -> CheckReport | None:
        project = self.project
        if not project.commands.checks or (project.target.blank and subject.tree == tip.tree):
            return CheckReport()
        return self.database.read_now(lambda session: report_on(session, project, subject.tree))

    def _candidate(self, onto: Snapshot, task: Task) -> Snapshot | None:
        assert task.change and task.approval
        project, head = self.project, task.change.head
        key = (onto.commit, task.id, task.approval.at, project.settings.merge_method)
        if key not in self._candidates:
            merged = merge_onto(project.mirror, onto, task.change.base.commit, head)
            first_ever = project.target.unborn and onto == project.target.tip
            sound_history = merged.related and not task.change.credential_in_history
            keeps_history = project.settings.merge_method == "merge" and sound_history
            parents = [] if first_ever else [onto.commit, head.commit] if keeps_history else [onto.commit]
            if merged.conflicts or merged.tree == onto.tree:
                self._candidates[key] = None if merged.conflicts else onto
            else:
                self._candidates[key] = project.mirror.commit(merged.tree, parents, _message(task))
        return self._candidates[key]

    def _gates(self) -> list[JobRow]:
        return [
            job for job in self.roster if job.purpose == Purpose.GATE and job.project_id == self.project.id
        ]

    async def _keep_gates(self, moves: Moves[Task]) -> None:
        wanted = {subject.tree for _, subject in moves.gates}
        for job in self._gates():
            if job.tree not in wanted or job.fingerprint != self.project.fingerprint:
                async with self.ledger.lock(job.task_id):
                    await self.database.write(partial(self.roster.withdraw, job=job))
        await asyncio.gather(
            *(
                self.check_runs.ask(
                    self.project, subject, Purpose.GATE, task.id, self.order.index(task.id), 0
                )
                for task, subject in moves.gates
            )
        )

    async def _land(self, task: Task, tip: Snapshot, candidate: Snapshot, fingerprint: str) -> None:
        project = self.project
        async with self.ledger.hold(task.id) as held:
            if project.fingerprint != fingerprint or held.task.approval != task.approval:
                raise Refused("The checks or the approval changed meanwhile.")
            await self.ledger.save(
                held, world.about_to_land(held.task, held.context, _head(task), tip.commit, candidate.commit)
            )
            refusal = None
            try:
                if candidate != tip:
                    branch = project.row.target_branch
                    await asyncio.to_thread(
                        move_target, project.source, project.mirror, branch, tip.commit, candidate.commit
                    )
            except GitError as error:
                refusal = error
            if refusal is None:
                await self.ledger.save(held, world.landed(held.task, held.context))
                self._remember(True)
                return
            # A push can succeed and still report an error, so the repository has the last word.
            await project.look()
            moved = await asyncio.to_thread(
                project.mirror.is_ancestor, candidate.commit, project.target.tip.commit
            )
            await self.ledger.save(
                held, (world.landed if moved else world.did_not_land)(held.task, held.context)
            )
        if project.target.tip == tip:
            raise refusal

    async def _eject(self, task: Task, tip: Snapshot, red: CheckReport | None) -> None:
        joined = await asyncio.to_thread(join_target, self.project, task, tip)
        await self.ledger.apply(
            task.id, lambda now, context: world.ejected(now, context, _head(task), joined, red)
        )
        if red:
            self._remember(False)

    async def _block(self, task: Task, message: str, red_tip: str | None = None) -> None:
        await self.ledger.apply(
            task.id, lambda now, context: world.landing_blocked(now, context, _head(task), message, red_tip)
        )

    def _remember(self, passed: bool) -> None:
        self._recent = [*self._recent, passed][-_REMEMBERED_RESULTS:]


def _head(task: Task) -> str:
    assert task.head
    return task.head.commit


def _message(task: Task) -> str:
    assert task.approval
    approver = " ".join((task.approval.by or "nobody (approve_merge is off)").split())
    return f"{task.subject}\n\nTask: {task.id}\nApproved-by: {approver}"
