"""Runs an agent CLI that prints one JSON object to a line."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from controltower.protocol.events import Event, EventType
from controltower.protocol.masking import Masker
from controltower.protocol.outcome import FailureKind
from controltower_worker.backends.base import AgentJob, JobFailed
from controltower_worker.backends.command import QUOTED_CHARACTERS, Lines, drain, start
from controltower_worker.quota import quota_pause
from controltower_worker.sandbox.base import Process
from controltower_worker.tools.base import Json


@dataclass(frozen=True)
class Exit:
    code: int
    last_words: str  # the last line that was not JSON

    def failure(self, name: str, said: str = "") -> JobFailed:
        return gave_up(f"{name} ended without finishing (exit code {self.code})", said or self.last_words)


def gave_up(what: str, said: str) -> JobFailed:
    message = f"{what}: {said[:QUOTED_CHARACTERS]}" if said else f"{what}."
    return quota_pause(said) or JobFailed(FailureKind.CRASHED, message)


@asynccontextmanager
async def running(
    job: AgentJob, argv: Sequence[str], env: Mapping[str, str], mask: Callable[[str], str] = str
) -> AsyncIterator[tuple[Process, Lines, "asyncio.Task[None]"]]:
    """The program, its error output, and the task that passes that on."""
    process, errors = await start(job, argv, env), Lines(job, mask)
    follower = asyncio.create_task(errors.follow(process.stderr))
    try:
        yield process, errors, follower
    finally:
        follower.cancel()
        await process.kill()


async def run_to_end(
    job: AgentJob,
    argv: Sequence[str],
    env: Mapping[str, str],
    given: str,
    hear: Callable[[Json], None],
    hide: str = "",
) -> Exit:
    """`hide` is a key that the program has to be given, and that is kept out of all that it prints."""
    mask = Masker([hide]).mask
    async with running(job, argv, env, mask) as (process, errors, follower):
        reader = asyncio.create_task(_read(job, process.stdout, hear, mask))
        try:
            with suppress(OSError, RuntimeError):  # it may already have ended
                process.stdin.write(given.encode(errors="replace"))
                process.stdin.close()
            code = await process.wait()
            await drain([reader, follower])
            stray = reader.result() if reader.done() else ""
        finally:
            reader.cancel()
        return Exit(code, errors.last or stray)


async def _read(
    job: AgentJob, stream: asyncio.StreamReader, hear: Callable[[Json], None], mask: Callable[[str], str]
) -> str:
    stray = ""
    while not stream.at_eof():
        try:
            line = mask((await stream.readline()).decode(errors="replace"))
        except ValueError:
            job.emit(Event(type=EventType.OUTPUT, text="[A line that was too long is left out]\n"))
            continue
        job.alive()
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if isinstance(message, dict):
            hear(message)
        elif line.strip():
            stray = line.strip()
            job.emit(Event(type=EventType.OUTPUT, text=f"{stray}\n"))
    return stray
