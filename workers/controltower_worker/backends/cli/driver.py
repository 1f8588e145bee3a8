"""Prompts an agent CLI until it gives a valid result."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from controltower.protocol.outcome import FailureKind
from controltower.protocol.results import Question, Result
from controltower.protocol.roles import Role
from controltower_worker.backends.base import JobFailed
from controltower_worker.backends.cli.answers import Answer, NoResult, result_in
from controltower_worker.backends.cli.stage import Stage
from controltower_worker.prompts.sections import from_person
from controltower_worker.quota import quota_pause

# Gives the CLI a prompt, in the same conversation as any before. Raises JobFailed if the CLI fails.
Prompt = Callable[[str], Coroutine[Any, Any, Answer]]

WIND_DOWN_SECONDS = 10
RESTARTED = "The job was restarted. Your files are in {worktree}; background processes and $HOME are gone."
NEW_ROUND = "Your work has been judged and needs more. This is your assignment now."
CARRY_ON = "Take that into account and carry on. Finish with your result, as before."
REMINDER = (
    "Your answer gave no valid result. {problem} Do no more work. Give the result now, as one JSON object."
)


async def converse(stage: Stage, prompt: Prompt, assignment: str) -> Result:
    job = stage.job
    message, reminded = await _opening(stage, assignment), False
    while True:
        await job.check_budget()
        said = [from_person(text) for text in stage.take_messages()]
        answer = await _turn(stage, prompt, "\n\n".join([*said, message]))
        if answer is None or stage.has_messages():
            message = CARRY_ON if stage.gateway.calls or answer else message
            continue
        try:
            result = result_in(answer, job.brief.role)
        except NoResult as problem:
            if stop := _stop(stage) or quota_pause(answer.text):
                await stage.transcript.save()
                raise stop from None
            if reminded:
                said_last = f"It last said: {answer.text[-500:]}"
                raise JobFailed(
                    FailureKind.CRASHED, f"The agent twice gave no valid result. {problem} {said_last}"
                ) from None
            message, reminded = REMINDER.format(problem=problem), True
            stage.narrator.status("The answer held no valid result. Asking for it again")
            continue
        if job.brief.role is Role.IMPLEMENTER or isinstance(result, Question):
            await stage.transcript.save(done=not isinstance(result, Question))
        return result


async def _opening(stage: Stage, assignment: str) -> str:
    resume, saved = stage.job.brief.resume, await stage.transcript.restore()
    restarted = RESTARTED.format(worktree=stage.job.sandbox.policy.worktree)
    if saved is None:
        images = [f"The request comes with the image {path}" for path in await stage.place_images()]
        parts = [
            assignment,
            *images,
            *([f"{restarted} Some work may be done."] if resume and resume.commit else []),
        ]
    else:
        stage.narrator.status("Resuming the conversation")
        # The assignment is repeated, as it holds whatever people and judges have said since.
        parts = [restarted, NEW_ROUND if saved.finished else "Carry on with your assignment.", assignment]
    return "\n\n".join([*parts, *stage.notes])


async def _turn(stage: Stage, prompt: Prompt, message: str) -> Answer | None:
    """None if the run was interrupted for a person's message."""
    gateway = stage.gateway
    gateway.reopen()
    run = asyncio.create_task(prompt(message))
    endings: list[asyncio.Future[Any]] = [run, gateway.closed]
    try:
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        # With its calls refused, the CLI ends by itself and leaves a whole transcript.
        await asyncio.wait([run], timeout=WIND_DOWN_SECONDS)
    finally:
        run.cancel()
        (ending,) = await asyncio.gather(run, return_exceptions=True)
    if isinstance(ending, Answer):
        return ending
    failure: BaseException | None
    if not gateway.closed.done():
        failure = gateway.last_refusal or ending
    elif (failure := _stop(stage)) is None:
        return None
    if isinstance(failure, JobFailed) and failure.failure.kind in (FailureKind.BUDGET, FailureKind.PAUSED):
        await stage.transcript.save()
    raise failure


def _stop(stage: Stage) -> JobFailed | None:
    why = stage.gateway.closed.result() if stage.gateway.closed.done() else None
    return why if isinstance(why, JobFailed) else None
