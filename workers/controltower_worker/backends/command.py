"""Any program as an agent: a JSON brief on standard input, a JSON result as its last line of output."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from controltower.protocol.events import Event, EventType
from controltower.protocol.link import BackendStatus
from controltower.protocol.outcome import FailureKind
from controltower.protocol.results import Result, parse_result
from controltower.protocol.roles import Role
from controltower_worker.backends.base import AgentJob, JobFailed
from controltower_worker.prompts.compose import result_schema, whole_prompt
from controltower_worker.quota import quota_pause
from controltower_worker.sandbox.base import Process, SandboxError
from controltower_worker.tools.base import faults_of

LONGEST_LINE = 8 * 2**20
QUOTED_CHARACTERS = 500


def status() -> BackendStatus:
    return BackendStatus(name="command", ready=True, detail="Runs the program that a role names")


def public_brief(job: AgentJob) -> dict[str, Any]:
    shared = {"task", "round", "step", "criteria", "findings", "feedback", "conflicts"}
    return {
        "role": job.brief.role,
        "prompt": whole_prompt(job),
        **job.assignment.model_dump(mode="json", include=shared),
        "result_schema": result_schema(job.brief.role),
    }


class Lines:
    """Passes a stream's whole lines on as events, and remembers the last one that is not blank."""

    def __init__(self, job: AgentJob, mask: Callable[[str], str] = str) -> None:
        self._job, self._mask = job, mask
        self._partial = bytearray()
        self.last = ""

    async def follow(self, stream: asyncio.StreamReader) -> None:
        try:
            while chunk := await stream.read(2**16):
                self._job.alive()
                whole, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    self._pass_on(self._partial + whole)
                    self._partial.clear()
                if len(self._partial) <= LONGEST_LINE:
                    self._partial += rest
                await asyncio.sleep(0)  # a full buffer would otherwise keep the loop to itself
        finally:
            if self._partial:
                self._pass_on(self._partial)

    def _pass_on(self, lines: bytearray) -> None:
        text = self._mask((lines + b"\n").decode(errors="replace")).replace("\r\n", "\n")
        self.last = text.rstrip().rpartition("\n")[2] or self.last
        self._job.emit(Event(type=EventType.OUTPUT, text=text))


async def start(job: AgentJob, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Process:
    try:
        return await job.sandbox.spawn(argv, env)
    except SandboxError:
        raise
    except OSError as error:
        raise JobFailed(
            FailureKind.REFUSED,
            f"Could not start {argv[0]}: {error.strerror or error}. Check the role's `command`; a program "
            "that is not on the worker's PATH needs its absolute path.",
        ) from error


async def drain(readers: Sequence["asyncio.Task[Any]"]) -> None:
    """A background child may hold the pipes open. Short waits give a busy loop many turns to empty them."""
    for _ in range(25):
        if not (await asyncio.wait(readers, timeout=0.01))[1]:
            break


async def run(job: AgentJob) -> Result:
    argv = job.agent.command
    if not argv:
        raise JobFailed(FailureKind.REFUSED, f"The {job.brief.role} role has no `command`. Set one.")
    brief = json.dumps(public_brief(job)).encode() + b"\n"
    process = await start(job, argv)
    output, errors = Lines(job), Lines(job)
    readers = [asyncio.create_task(c) for c in (output.follow(process.stdout), errors.follow(process.stderr))]
    # Never drained: the program is free not to read it.
    with suppress(OSError, RuntimeError):
        process.stdin.write(brief)
        process.stdin.close()
    try:
        exit_code = await process.wait()
        await drain(readers)
    finally:
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)
    return read_result(job.brief.role, exit_code, output.last, errors.last)


def read_result(role: Role, exit_code: int, last_line: str, last_error: str) -> Result:
    if exit_code != 0:
        problem = f"exited with {exit_code}: {(last_error or last_line)[:QUOTED_CHARACTERS]}".rstrip(": ")
    elif not last_line:
        problem = "printed no result. Its last line of output must be a JSON object."
    elif len(last_line) > LONGEST_LINE:
        problem = f"printed a result of more than {LONGEST_LINE // 2**20} MB."
    else:
        try:
            return parse_result(role, json.loads(last_line))
        except ValidationError as error:
            problem = f"gave an invalid {role} result. {faults_of(error)}"
        except (ValueError, RecursionError):
            problem = f"ended with a line that is not JSON: {last_line[:QUOTED_CHARACTERS]}"
    pause = quota_pause(last_line) or quota_pause(last_error)
    raise pause or JobFailed(FailureKind.CRASHED, f"The agent's command {problem}")
