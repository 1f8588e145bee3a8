"""A worker: takes attempts from its queue, runs them, and reports to the server."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from controltower.protocol.disk import is_full
from controltower.protocol.link import Cancel, Hello, QueuePlace, Summon, Tell, Wake
from controltower.protocol.outcome import Failure, FailureKind, Outcome
from controltower_worker.errands import run_errand
from controltower_worker.link import Link, Notice, dial
from controltower_worker.reporter import Reporter
from controltower_worker.runner import Machine, Runner, failure_of
from controltower_worker.workspace.repository import Server

if TYPE_CHECKING:
    from controltower_worker.queue import JobQueue

log = logging.getLogger(__name__)

TIDY_SECONDS = 60
QUEUE_CHECK_SECONDS = 10
STOP_SECONDS = 5
CANCELLED = Failure(kind=FailureKind.CANCELLED, message="The job was cancelled.")
INTERRUPTED = Failure(kind=FailureKind.INTERRUPTED, message="The worker was stopped.")


@dataclass
class Held:
    """An attempt from its delivery until its outcome is stored."""

    task: asyncio.Task[None]
    stopped: asyncio.Future[Failure]
    messages: list[str] = field(default_factory=list)

    def stop(self, failure: Failure) -> None:
        if not self.stopped.done():
            self.stopped.set_result(failure)


class Worker:
    def __init__(
        self, machine: Machine, queue: "JobQueue", server: Server, hello: Hello, place: QueuePlace | None
    ) -> None:
        self._machine = machine
        self._queue = queue
        self._held: dict[str, Held] = {}
        self._errands: set[asyncio.Task[None]] = set()
        self._server = server
        self._stopping = self._draining = False
        self._queue_trouble: str | None = None

        def greeting() -> Hello:
            now = {"running": list(self._held), "draining": self._draining, "trouble": self._trouble()}
            return hello.model_copy(update=now)

        self._link = Link(server, greeting, self._notice, place)

    def health(self) -> str | None:
        """What is wrong, if anything is."""
        return self._trouble() or (None if self._link.connected else f"Not connected to {self._server.url}.")

    def _trouble(self) -> str | None:
        machine = self._machine
        if not machine.sandboxes.status.usable:
            return " ".join(["It has no working sandbox.", *machine.sandboxes.status.notes])
        if is_full(machine.data_dir):
            return f"Its disk is full. Free some space for {machine.data_dir}."
        return self._queue_trouble

    async def watch_queue(self, check: Callable[[], str | None]) -> None:
        while True:
            await asyncio.sleep(1 if self._queue_trouble else QUEUE_CHECK_SECONDS)
            self._queue_trouble = await asyncio.to_thread(check)

    def accept(self, attempt: str) -> None:
        if attempt not in self._held and not self._stopping:
            task = asyncio.create_task(self._attempt(attempt))
            self._held[attempt] = Held(task, asyncio.get_running_loop().create_future())

    async def run(self, stop: asyncio.Event, drain: asyncio.Event) -> None:
        link = asyncio.create_task(self._link.run())
        others = [asyncio.create_task(job) for job in (stop.wait(), self._drain(drain), self._tidy())]
        try:
            await asyncio.wait([link, *others], return_when=asyncio.FIRST_COMPLETED)
            if link.done():
                link.result()
        finally:
            await self._interrupt()
            await self._link.say_goodbye()
            for task in (link, *others, *self._errands):
                task.cancel()
            await asyncio.gather(link, *others, *self._errands, return_exceptions=True)

    async def _attempt(self, attempt: str) -> None:
        try:
            granted = await self._link.claim(attempt)
            if granted.brief is None:
                return
            held, brief = self._held[attempt], granted.brief
            reporter = Reporter(attempt, granted.token, self._link.report)

            async def work() -> None:
                try:
                    outcome = await Runner(self._machine, brief, reporter, held.messages).run(held.stopped)
                except Exception as error:
                    outcome = Outcome(failure=failure_of(error, self._machine.data_dir))
                reporter.finish(outcome)

            working = asyncio.create_task(work())
            try:
                await reporter.run()
            except Exception as error:
                reporter.finish(Outcome(failure=failure_of(error, self._machine.data_dir)))
                await reporter.run()
            finally:
                working.cancel()  # it is still running only if the attempt was fenced or abandoned
                await asyncio.wait([working])
        finally:
            del self._held[attempt]

    def _notice(self, notice: Notice) -> None:
        if isinstance(notice, Wake):
            self._queue.wake()
        elif isinstance(notice, Cancel):
            if held := self._held.get(notice.attempt):
                held.stop(CANCELLED)
        elif isinstance(notice, Tell):
            if held := self._held.get(notice.attempt):
                held.messages.append(notice.text)
        elif isinstance(notice, Summon):
            errand = asyncio.create_task(
                run_errand(notice.errand, self._machine, partial(dial, self._server))
            )
            self._errands.add(errand)
            errand.add_done_callback(self._errands.discard)
        else:
            self._machine.pool.warm(notice.repository, notice.commit)

    async def _drain(self, drain: asyncio.Event) -> None:
        await drain.wait()
        self._draining = True
        self._link.beat()
        while self._held:
            await asyncio.wait([held.task for held in self._held.values()])

    async def _interrupt(self) -> None:
        self._stopping = self._draining = True
        self._link.beat()
        tasks = [held.task for held in self._held.values()]
        for held in self._held.values():
            held.stop(INTERRUPTED)
        if tasks:
            # With no server to tell, there is only the committing to wait for.
            _, late = await asyncio.wait(tasks, timeout=STOP_SECONDS if self._link.connected else 1)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks)

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_SECONDS)
            steps = self._machine.pool.tidy(time.time()), asyncio.to_thread(self._queue.tidy)
            for error in filter(None, await asyncio.gather(*steps, return_exceptions=True)):
                log.warning("Could not clean up, and will try again: %s", error)
