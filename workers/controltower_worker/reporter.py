"""Sends one attempt's reports in order, one at a time."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from controltower.protocol.events import Checkpoint, Event, EventType, Evidence, Usage
from controltower.protocol.link import MAX_FRAME_BYTES, Ack, Report
from controltower.protocol.outcome import Outcome
from controltower_worker.backlog import Backlog, as_json

BATCH_SECONDS = 0.025
BATCH_BYTES = 512 * 1024  # the server stores a report in one go, and a Cancel waits behind it
FRESH_ACK_SECONDS = 1
ITEM_BYTES = MAX_FRAME_BYTES // 4  # for one checkpoint or piece of evidence
WAITING_EVIDENCE_BYTES = 64 * 2**20


class Reporter:
    def __init__(self, attempt: str, token: str, send: Callable[[Report], Awaitable[Ack]]) -> None:
        self.attempt = attempt
        self.token = token
        self._send = send
        self._events = Backlog()
        self._usage: list[Usage] = []
        self._evidence: deque[Evidence] = deque()
        self._checkpoints: deque[tuple[Checkpoint, asyncio.Future[Ack]]] = deque()
        self._askers: list[asyncio.Future[Ack]] = []
        self._outcome: Outcome | None = None
        self._due = asyncio.Event()
        self._urgent = asyncio.Event()
        self._urgent.set()
        self._sequence = 0
        self._last_ack: Ack | None = None  # None while the server has usage still to count
        self._acked_at = 0.0
        self._reserve_usd: float | None = None

    def emit(self, event: Event) -> None:
        self._events.add(event)
        if self._events:
            self._due.set()

    def spend(self, usage: Usage) -> None:
        self._usage.append(usage)
        self._last_ack = None
        self._due.set()

    def keep(self, evidence: Evidence) -> None:
        size = len(evidence.content)
        if size > ITEM_BYTES or size + sum(len(e.content) for e in self._evidence) > WAITING_EVIDENCE_BYTES:
            self.emit(Event(type=EventType.STATUS, text=f"{evidence.name} is too large to keep"))
        else:
            self._evidence.append(evidence)
            self._due.set()

    async def checkpoint(self, checkpoint: Checkpoint) -> None:
        encoded = as_json(checkpoint.entries)
        if len(encoded.encode()) > ITEM_BYTES:
            raise ValueError(f"A checkpoint may hold at most {ITEM_BYTES // 2**20} MB")
        stored: asyncio.Future[Ack] = asyncio.get_running_loop().create_future()
        self._checkpoints.append((Checkpoint(entries=json.loads(encoded), commit=checkpoint.commit), stored))
        self._hurry()
        await stored

    async def over_budget(self) -> bool:
        if self._last_ack and time.monotonic() - self._acked_at < FRESH_ACK_SECONDS:
            return self._last_ack.over_budget
        return (await self.round_trip()).over_budget

    async def reserve(self, usd: float) -> bool:
        self._reserve_usd = usd
        return (await self.round_trip()).reserved

    async def round_trip(self) -> Ack:
        self._askers.append(asked := asyncio.get_running_loop().create_future())
        self._hurry()
        ack: Ack = await asked
        return ack

    def finish(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._hurry()

    async def run(self) -> None:
        """Returns when the outcome is stored, or when the server has fenced this attempt."""
        while True:
            await self._due.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(BATCH_SECONDS):
                    await self._urgent.wait()
            self._due.clear()
            self._urgent.clear()
            report, waiting = self._next_report()
            ack = await self._send(report)
            if ack.fenced or report.outcome:
                return
            if report.asks_budget:
                self._last_ack, self._acked_at = None if self._usage else ack, time.monotonic()
            for future in waiting:
                if not future.done():
                    future.set_result(ack)

    def _hurry(self) -> None:
        self._due.set()
        self._urgent.set()

    def _next_report(self) -> tuple[Report, list[asyncio.Future[Ack]]]:
        self._sequence += 1
        report = Report(attempt=self.attempt, token=self.token, sequence=self._sequence)
        report.events = self._events.take(BATCH_BYTES)
        report.usage, self._usage = self._usage, []
        report.reserve_usd, self._reserve_usd = self._reserve_usd, None
        report.evidence = [self._evidence.popleft()] if self._evidence else []
        waiting, self._askers = self._askers, []
        if self._checkpoints:
            report.checkpoint, stored = self._checkpoints.popleft()
            waiting.append(stored)
        report.asks_budget = bool(waiting or report.usage)
        if self._events or self._evidence or self._checkpoints:
            self._hurry()
        else:
            report.outcome = self._outcome
        return report, waiting
