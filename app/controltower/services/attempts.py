"""The server's end of the link: workers join, claim attempts, and report on them."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import col, select

from controltower.protocol.events import Event, EventType
from controltower.protocol.link import (
    PROTOCOL_VERSION,
    Ack,
    Cancel,
    Claim,
    Granted,
    Hello,
    Report,
    Wake,
    Warm,
    Welcome,
)
from controltower.services.agent_memory import keep_notes
from controltower.services.dispatch import Dispatcher
from controltower.services.endings import Endings
from controltower.services.fleet import Fleet, Worker
from controltower.services.ledger import Ledger
from controltower.services.projects import Projects
from controltower.services.roster import Roster, is_agent
from controltower.services.spending import Spending
from controltower.services.worker_queues import WorkerQueues
from controltower.store.database import Database, Transaction
from controltower.store.tables import AttachmentRow, CheckpointRow, JobRow, JobStatus, TaskRow

_UNCLAIMED_SECONDS = 30
_SPENT = select(TaskRow.cost_usd, TaskRow.unpriced_tokens, TaskRow.budget_usd).where(
    col(TaskRow.id) == bindparam("task_id")
)
_SHOWN_AS_ACTIVITY = (EventType.STATUS, EventType.TOOL, EventType.OUTPUT)


def refusal_of(hello_version: object) -> str | None:
    if hello_version == PROTOCOL_VERSION:
        return None
    return (
        f"This worker speaks protocol {hello_version} and the server speaks {PROTOCOL_VERSION}. "
        "Install the same release of Control Tower on both."
    )


@dataclass
class Attempts:
    secret: bytes
    database: Database
    projects: Projects
    roster: Roster
    fleet: Fleet
    ledger: Ledger
    dispatcher: Dispatcher
    endings: Endings
    spending: Spending

    def __post_init__(self) -> None:
        self._queues = WorkerQueues(self.dispatcher.queue, self.fleet, self.dispatcher.background)
        self._dropped: set[str] = set()  # attempts that a living worker does not have

    def token_of(self, attempt_id: str) -> str:
        return f"{attempt_id}:{hmac.new(self.secret, attempt_id.encode(), hashlib.sha256).hexdigest()}"

    def job_of_token(self, token: str) -> JobRow | None:
        attempt_id = token.partition(":")[0]
        genuine = hmac.compare_digest(token.encode(), self.token_of(attempt_id).encode())
        return self.roster.holding(attempt_id) if genuine else None

    def welcome(self) -> Welcome:
        return Welcome(queue=self.dispatcher.queue.place, heartbeat_seconds=self.fleet.silence_seconds / 5)

    def join(self, hello: Hello) -> Worker:
        """Needs no database, so that workers stay known while that is away."""
        worker = self.fleet.join(hello)
        worker.outbox.put_nowait(self.welcome())
        self._queues.look()
        for job in self.roster:
            if job.worker_id != hello.worker_id:
                continue
            if job.attempt_id not in hello.running and job.attempt_id not in self.dispatcher.unclaimed:
                self._dropped.add(job.attempt_id)
            elif job.status == JobStatus.STOPPING:
                worker.outbox.put_nowait(Cancel(attempt=job.attempt_id))
        for attempt_id in hello.running:
            if not self.roster.holding(attempt_id):
                worker.outbox.put_nowait(Cancel(attempt=attempt_id))
        worker.outbox.put_nowait(Wake())
        for project in list(self.projects)[-3:]:
            repository = project.repository(shares_disk=hello.local)
            worker.outbox.put_nowait(Warm(repository=repository, commit=project.target.tip.commit))
        self.dispatcher.pump.poke()
        self.dispatcher.background.start(self._take_back())
        return worker

    def leave(self, worker: Worker) -> None:
        worker.gone = True
        self.dispatcher.background.start(self._take_back())

    async def claim(self, claim: Claim) -> Granted:
        if handed := self.roster.get(claim.attempt.rpartition(".")[0]):
            # A worker can see the queue's row before we hear that it was committed.
            async with self.ledger.lock(handed.task_id):
                pass
        job, brief = self.roster.holding(claim.attempt), self.dispatcher.unclaimed.pop(claim.attempt, None)
        if job and brief and job.status == JobStatus.RUNNING:
            return Granted(attempt=claim.attempt, token=self.token_of(claim.attempt), brief=brief)
        await self.endings.lose(claim.attempt, "Its brief was lost on the way.")
        return Granted(attempt=claim.attempt)

    async def report(self, report: Report) -> Ack:
        ack = Ack(attempt=report.attempt, sequence=report.sequence)
        job = self.job_of_token(report.token)
        if job is None or job.attempt_id != report.attempt:
            ack.fenced = True
            return ack
        if report.outcome:
            async with self.ledger.hold(job.task_id) as held:
                ack.fenced = not self.roster.holding(report.attempt)
                if not ack.fenced:
                    await self.endings.end(held, job, report.outcome, lambda t: self._store(t, job, report))
            return ack

        def write(transaction: Transaction) -> Any:
            self._store(transaction, job, report)
            asked = report.asks_budget and is_agent(job)
            return transaction.run(_SPENT, {"task_id": job.task_id}).one() if asked else None

        if spent := await self.database.write(write):
            project = self.projects[job.project_id]
            ack.over_budget = self.spending.exceeded(project, *spent) is not None
            if report.reserve_usd is not None:
                ack.reserved = self.spending.reserve(project, job, report.reserve_usd, *spent)
        return ack

    def _store(self, transaction: Transaction, job: JobRow, report: Report) -> None:
        """Applies a report once, and only while its attempt is the job's present one."""
        if not self.roster.advance(
            transaction, job, report.attempt, report.sequence, **_progress(report.events)
        ):
            return
        for event in report.events:
            transaction.record(job.project_id, job.task_id, event, job.id)
        keep_notes(transaction, job, report.events)
        self.spending.record(transaction, job, report.usage)
        if report.checkpoint:
            transaction.add(CheckpointRow(job_id=job.id, **dict(report.checkpoint)))
        for kept in report.evidence:
            transaction.add(AttachmentRow(task_id=job.task_id, job_id=job.id, commit=job.start, **dict(kept)))

    async def take_back_lost_jobs(self, *, at_start: bool = False) -> None:
        self.fleet.sweep()
        self.fleet.forget_the_dead()
        self._queues.look()
        if at_start:
            for job in self.roster:
                if job.local:
                    await self.endings.lose(job.attempt_id, "The server was restarted.")
        await self._take_back()

    async def _take_back(self) -> None:
        unclaimed = self.dispatcher.unclaimed
        for job in self.roster:
            if job.status == JobStatus.QUEUED:
                continue
            if self.fleet.is_dead(job.worker_id):
                await self.endings.lose(job.attempt_id, "Its worker stopped answering.")
            elif job.attempt_id in self._dropped:
                await self.endings.lose(job.attempt_id, "Its worker no longer had it.")
            elif job.attempt_id in unclaimed and time.time() - (job.started_at or 0) > _UNCLAIMED_SECONDS:
                await self.endings.lose(job.attempt_id, "Its worker never picked it up.")
        for attempt_id in [each for each in unclaimed if not self.roster.holding(each)]:
            del unclaimed[attempt_id]
        self._dropped = set(filter(self.roster.holding, self._dropped))


def _progress(events: list[Event]) -> dict[str, Any]:
    """What a card shows of a running job."""
    progress: dict[str, Any] = {}
    for event in events:
        if event.type is EventType.TODOS and not event.subagent:
            progress["todos"] = event.data.get("items", [])
            if now := [item["text"] for item in progress["todos"] if item["status"] == "in_progress"]:
                progress["activity"] = now[0][:200]
        elif event.type in _SHOWN_AS_ACTIVITY and (text := event.text.strip()):
            progress["activity"] = text.rpartition("\n")[2][:200]
    return progress
