"""Tries a model call again, for any backend. When a provider is busy, all of the worker's jobs hold back."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from controltower.protocol.events import Event, EventType
from controltower.protocol.outcome import FailureKind
from controltower_worker.agent.errors import LONGEST_WAIT, Transient, paused
from controltower_worker.backends.base import AgentJob, JobFailed
from controltower_worker.tools.commands import patiently

T = TypeVar("T")
TRIES = 8
FIRST_WAIT = 0.5
BUSY_PAUSE = 300

_holds: dict[tuple[str, str], tuple[float, str]] = {}  # by URL and model: until when, and why


async def with_backoff(
    job: AgentJob, url: str, model: str, call: Callable[[], Awaitable[T]], subagent: str | None = None
) -> T:
    """`call` raises Transient to be tried again. Raises JobFailed when the tries are used up."""
    key, own = (url.rstrip("/"), model), (0.0, "")
    for attempt in range(TRIES):
        until, cause = max(own, _holds.get(key, own))
        if (seconds := until - time.monotonic()) > 0:
            waiting = f"{cause}. Trying again in {seconds:.1f} s"
            job.emit(Event(type=EventType.STATUS, text=waiting, subagent=subagent))
            # The spread keeps waiting jobs from all returning at once.
            await patiently(job, asyncio.sleep(seconds * random.uniform(1, 1.25)))
            job.emit(Event(type=EventType.STATUS, text="Working", subagent=subagent))
        try:
            return await call()
        except Transient as error:
            failure = error
            seconds = error.retry_after or min(LONGEST_WAIT, FIRST_WAIT * 2**attempt)
            own = (time.monotonic() + seconds, error.cause)
            if error.busy:
                _holds[key] = max(own, _holds.get(key, own))
    if failure.busy:
        raise paused(f"{failure.cause}.", BUSY_PAUSE)
    cure = "Check the worker's network, ANTHROPIC_BASE_URL and the provider's status, then retry."
    raise JobFailed(FailureKind.CRASHED, f"{failure.cause}, {TRIES} times in a row. {cure}")
