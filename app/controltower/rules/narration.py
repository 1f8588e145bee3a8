"""One line for each thing that happens, for logs and timelines."""

from controltower.protocol.checks import CheckReport
from controltower.protocol.outcome import Failure
from controltower.protocol.results import Question, Result
from controltower.rules.task import State, Task


def describe_state(task: Task) -> str:
    if task.reason:
        return f"Needs a person: {task.reason.message}"
    if task.pull_request and task.pull_request.merged:
        return f"The forge merged pull request #{task.pull_request.number}."
    if task.landed_commit:
        return f"Landed as {task.landed_commit[:10]}."
    return {
        State.BACKLOG: "In the backlog.",
        State.WAITING: "Waiting for the tasks that it depends on.",
        State.PLANNING: "Planning.",
        State.PLAN_APPROVAL: "The plan awaits approval.",
        State.IMPLEMENTING: f"Working, round {task.round}.",
        State.VERIFYING: f"Verifying round {task.round}.",
        State.MERGE_APPROVAL: "The change passed and awaits approval.",
        State.LANDING: "Approved for landing.",
        State.DONE: "Done.",
        State.CANCELLED: "Cancelled.",
    }[task.state]


def describe_ending(said: Result | CheckReport | Failure) -> str:
    match said:
        case Failure():
            return said.message
        case Question():
            return said.question
        case CheckReport():
            red = ", ".join(f"`{result.command}`" for result in said.failures)
            return f"Failed: {red}" if red else "All green."
        case _:
            return said.summary
