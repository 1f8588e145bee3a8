"""The moves between stages. These edit the draft that a `@rule` hands them."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from controltower.protocol.checks import CheckReport
from controltower.protocol.results import Work
from controltower.protocol.roles import Role
from controltower.rules.evidence import Change, Conflict, Verification
from controltower.rules.pipelines import PIPELINES, Stage
from controltower.rules.steps import ready_steps
from controltower.rules.task import Approval, Code, Context, Reason, Task
from controltower.rules.verdict import blames_plan, check_setbacks, compute_verdict, only_unverified

MAX_REPAIRS = 10

P = ParamSpec("P")


def rule(
    edit: Callable[Concatenate[Task, Context, P], None],
) -> Callable[Concatenate[Task, Context, P], Task]:
    """Makes a pure rule of a function that edits a draft, and issues whatever jobs follow from the edit."""

    @wraps(edit)
    def decide(task: Task, context: Context, /, *args: P.args, **kwargs: P.kwargs) -> Task:
        draft = task.model_copy(deep=True)
        edit(draft, context, *args, **kwargs)
        if not draft.cancelled and not draft.reason:
            _advance(draft, context)
        return draft

    return decide


def _advance(task: Task, context: Context) -> None:
    if task.stage is Stage.IMPLEMENT:
        under_way = [order.step for order in task.orders if order.step]
        for step in ready_steps(task.steps, task.step_work, under_way):
            task.issue(Role.IMPLEMENTER, step=step.id)
        if not task.orders:
            _end_round(task, context)
    if task.stage is Stage.VERIFY and not task.stop and not task.orders:
        _advance_verification(task, context)


def begin(task: Task, context: Context) -> None:
    task.stage = PIPELINES[task.pipeline].first
    match task.stage:
        case Stage.TRIAGE:
            task.issue(Role.TRIAGER)
        case Stage.RESEARCH:
            task.issue(Role.RESEARCHER)
        case Stage.PLAN:
            task.issue(Role.PLANNER)
        case Stage.IMPLEMENT:
            task.issue(Role.IMPLEMENTER)
        case Stage.VERIFY:
            verify(task, context)


def stop(task: Task, code: Code, message: str) -> None:
    task.stop = Reason(code=code, message=message)
    if task.verdict and code in (Code.MAX_ROUNDS, Code.NO_PROGRESS, Code.NO_CHANGE, Code.PLAN_FAILED):
        task.verdict.result = "FAIL"


def enter(task: Task, stage: Stage) -> None:
    """Leaves the present stage for good. A merge approval never outlives that."""
    task.stage, task.orders, task.stop = stage, [], None
    task.approval = task.blocked_at = task.moving_to = task.landed_onto = None
    if task.verdict and task.verdict.result == "PASS" and stage is not Stage.MERGE_APPROVAL:
        task.verdict = None


def offer_plan(task: Task, context: Context) -> None:
    assert task.plan
    enter(task, Stage.PLAN_APPROVAL)
    # Only a person may adopt commands, or replace criteria that were once approved.
    if not (context.settings.approve_plan or task.plan.commands or task.replanned):
        accept_plan(task, context, by=None)


def accept_plan(task: Task, context: Context, by: str | None) -> None:
    task.plan_approval = Approval(by=by, revision=task.revision or "", at=context.now)
    task.step_work, task.waivers, task.work = {}, {}, []
    enter(task, Stage.IMPLEMENT)
    if not task.steps:
        task.issue(Role.IMPLEMENTER)


def take_change(task: Task, change: Change) -> None:
    if task.base != change.base:
        task.conflicts, task.trees_seen = [], []
    task.change, task.base, task.begun = change, change.base, True


def grant_rounds(task: Task, context: Context, rounds: int | None = None) -> None:
    """A person's say-so buys this many rounds after the present one."""
    limit = context.settings.max_rounds
    task.rounds_granted = task.round + (rounds or limit) - limit


def next_round(task: Task, context: Context) -> None:
    if task.round >= context.settings.max_rounds + task.rounds_granted:
        what = (
            re.sub(":$", ".", task.setbacks[0].splitlines()[0])
            if task.setbacks
            else "Findings are still open."
        )
        stop(task, Code.MAX_ROUNDS, f"Round {task.round} was the last one allowed. {what}")
        return
    task.round += 1
    enter(task, Stage.IMPLEMENT)
    if task.verdict:
        task.verdict.result = "NEEDS_REVISION"
    task.issue(Role.IMPLEMENTER)


def repair(task: Task, conflict: Conflict) -> None:
    """Resolving a conflict with the target is not the task's fault, so it uses no round."""
    task.conflicts = conflict.files
    task.repairs += 1
    enter(task, Stage.IMPLEMENT)
    task.issue(Role.IMPLEMENTER, repair=conflict)
    if task.repairs > MAX_REPAIRS:
        message = f"The target conflicted {MAX_REPAIRS} times, now in {', '.join(conflict.files[:10])}."
        task.orders[0].stop = Reason(code=Code.CONFLICT, message=message)


def _end_round(task: Task, context: Context) -> None:
    said = f" The implementer said: {task.work[-1].summary}" if task.work else ""
    if not task.change or task.change.is_empty:
        stop(task, Code.NO_CHANGE, f"Nothing was changed.{said}")
    elif task.change.head.tree in task.trees_seen:
        stop(task, Code.NO_PROGRESS, f"This round ended with the same files as an earlier one.{said}")
    else:
        verify(task, context)


def verify(task: Task, context: Context) -> None:
    assert task.change
    enter(task, Stage.VERIFY)
    task.trees_seen.append(task.change.head.tree)
    task.verification = Verification(commit=task.change.head.commit)
    if context.commands.checks:
        task.issue(Role.CHECKS)
    else:
        task.verification.checks = CheckReport()


def _advance_verification(task: Task, context: Context) -> None:
    seen, pipeline = task.verification, PIPELINES[task.pipeline]
    assert task.change and seen and seen.checks is not None
    # With no implementer to send it back to, a red branch is still worth reviewing.
    if seen.judges is None and (seen.checks.green or not pipeline.lands):
        for role in pipeline.judges:
            task.issue(role)
        for name in dict.fromkeys(context.settings.extra_reviewers) if pipeline.judges else ():
            task.issue(Role.REVIEWER, agent=name)
        seen.judges = [order.judge for order in task.orders]
        # Against a red base, failing would prove nothing.
        provable = (
            seen.checks.results and seen.checks.green and (not context.baseline or context.baseline.green)
        )
        if task.change.proof and provable:
            task.issue(Role.CHECKS, proof=True)
    if not task.orders:
        conclude(task, context)


def conclude(task: Task, context: Context) -> None:
    seen = task.verification
    assert seen and seen.checks is not None
    task.verdict = verdict = compute_verdict(task, context)
    task.setbacks = check_setbacks(seen.checks, context.baseline) + [
        f"{f'Criterion {each.id}' if task.plan else 'The request'} is not met: {each.text}\n{each.evidence}"
        for each in verdict.criteria
        if each.status == "failed"
    ]
    if not PIPELINES[task.pipeline].lands:
        task.stage = Stage.DONE
        verdict.result = "PASS" if verdict.result == "PASS" else "FAIL"
    elif verdict.result == "PASS":
        enter(task, Stage.MERGE_APPROVAL)
        if not context.settings.approve_merge and not verdict.warnings:
            accept_merge(task, context, by=None)
    elif blame := blames_plan(seen):
        task.setbacks += blame
        stop(task, Code.PLAN_FAILED, blame[0])
    elif only_unverified(verdict):
        verdict.result = "FAIL"
        untried = [
            f"{each.text} ({each.evidence})" for each in verdict.criteria if each.status == "unverified"
        ]
        stop(
            task,
            Code.UNVERIFIED,
            f"Nobody could try this. Try it yourself, then waive it: {'; '.join(untried)}",
        )
    else:
        next_round(task, context)


def accept_merge(task: Task, context: Context, by: str | None) -> None:
    assert task.change
    task.approval = Approval(by=by, revision=task.change.head.commit, at=context.now)
    task.stage = Stage.LANDING


def reconsider(task: Task, context: Context) -> None:
    """After a waiver. It can lift a stop, but starts no round by itself."""
    assert task.verdict
    if task.verification and task.verification.checks is not None:
        verdict = compute_verdict(task, context)
        if verdict.result == "PASS":
            conclude(task, context)
        else:
            task.verdict = verdict.model_copy(update={"result": task.verdict.result})


def skip_remaining_steps(task: Task) -> None:
    for step in task.steps:
        task.step_work.setdefault(step.id, Work(summary="A person took this step over."))
