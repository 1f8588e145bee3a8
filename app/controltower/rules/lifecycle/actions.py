"""What people can do to a task."""

from enum import StrEnum

from controltower.protocol.results import Plan
from controltower.protocol.roles import Role
from controltower.rules.evidence import Change, Conflict, Waiver
from controltower.rules.lifecycle import flow
from controltower.rules.lifecycle.flow import rule
from controltower.rules.pipelines import PIPELINES, Stage
from controltower.rules.second_person import require_second_person
from controltower.rules.steps import plan_problems
from controltower.rules.task import (
    ENDED,
    Code,
    Context,
    Invalid,
    Message,
    Order,
    Refused,
    State,
    Task,
)


class Action(StrEnum):
    START = "start"
    EDIT = "edit"
    APPROVE = "approve"
    REQUEST_CHANGES = "request-changes"
    EDIT_PLAN = "edit-plan"
    ANSWER = "answer"
    RETRY = "retry"
    REPLAN = "replan"
    REVERIFY = "reverify"
    UPDATE_BRANCH = "update-branch"
    WAIVE = "waive"
    MESSAGE = "message"
    CANCEL = "cancel"
    REVERT = "revert"


def allowed_actions(task: Task) -> list[Action]:
    """The one source for what the rules accept and which buttons a page shows."""
    state, code = task.state, task.reason.code if task.reason else None
    stopped = state is State.NEEDS_HUMAN
    deciding = state in (State.PLAN_APPROVAL, State.MERGE_APPROVAL)
    lands = PIPELINES[task.pipeline].lands
    steps_done = all(step.id in task.step_work for step in task.steps)
    # No job is writing to the branch, and what is on it is a whole change.
    at_rest = (
        (stopped or state is State.MERGE_APPROVAL)
        and lands
        and task.stage in (Stage.IMPLEMENT, Stage.VERIFY, Stage.MERGE_APPROVAL, Stage.LANDING)
        and not task.live_orders
    )
    allowed = {
        Action.START: state is State.BACKLOG or code is Code.DEPENDENCY_FAILED,
        Action.EDIT: state in (State.BACKLOG, State.WAITING),
        Action.APPROVE: deciding,
        Action.REQUEST_CHANGES: deciding or (at_rest and steps_done),
        Action.EDIT_PLAN: state is State.PLAN_APPROVAL,
        Action.ANSWER: stopped and code not in (Code.DEPENDENCY_FAILED, Code.LANDING_BLOCKED),
        Action.RETRY: stopped or task.cancelled,
        Action.REPLAN: at_rest,
        Action.REVERIFY: at_rest and task.has_work,
        Action.UPDATE_BRANCH: at_rest and task.has_work and steps_done,
        Action.WAIVE: at_rest
        and task.verdict is not None
        and not task.orders
        and task.stage is not Stage.LANDING,
        Action.MESSAGE: not stopped and any(order.role is not Role.CHECKS for order in task.live_orders),
        Action.CANCEL: state not in ENDED and (stopped or not task.moving_to),
        Action.REVERT: task.landed_commit not in (None, task.landed_onto) and not task.reverted_by,
    }
    return [action for action, possible in allowed.items() if possible]


def require(task: Task, action: Action) -> None:
    if action not in (possible := allowed_actions(task)):
        instead = f" It can take: {', '.join(possible)}." if possible else ""
        raise Refused(f"This task is in {task.state}, so it cannot take {action}.{instead}")


def accepts_commits(task: Task) -> bool:
    """Whether a person may push to the task's branch now."""
    return Action.REPLAN in allowed_actions(task)


def _require_revision(task: Task, revision: str) -> None:
    if revision != task.revision:
        raise Refused(
            f"The task has changed since you looked: its revision is now {task.revision}. Look again."
        )


@rule
def start(task: Task, context: Context) -> None:
    """From the backlog a task waits for its dependencies. If one was cancelled, it goes ahead without."""
    require(task, Action.START)
    if task.stage is Stage.BACKLOG and task.depends_on:
        task.stage = Stage.WAITING
    else:
        task.stop = None
        flow.begin(task, context)


@rule
def approve(task: Task, context: Context, by: str, revision: str) -> None:
    require(task, Action.APPROVE)
    _require_revision(task, revision)
    require_second_person(task, context, by)
    if task.stage is Stage.PLAN_APPROVAL:
        flow.accept_plan(task, context, by)
    else:
        task.repairs = 0
        flow.accept_merge(task, context, by)


@rule
def request_changes(task: Task, context: Context, by: str, text: str) -> None:
    require(task, Action.REQUEST_CHANGES)
    task.messages.append(Message(by=by, text=text))
    if task.stage is Stage.PLAN_APPROVAL:
        _plan_again(task)
    else:
        task.overruled += task.stage is Stage.MERGE_APPROVAL
        _another_round(task, context)


@rule
def edit_plan(task: Task, context: Context, plan: Plan, revision: str) -> None:
    require(task, Action.EDIT_PLAN)
    _require_revision(task, revision)
    if problems := plan_problems(plan):
        raise Invalid(" ".join(problems))
    if plan.commands and not context.blank_repository:
        raise Invalid("A plan can set commands only in an empty repository. Use the project's settings.")
    task.plan = plan
    task.plan_version += 1


@rule
def answer(task: Task, context: Context, by: str, text: str) -> None:
    require(task, Action.ANSWER)
    assert task.reason
    _follow_target_again(task)
    held = next((order for order in task.orders if order.stop), None)
    asked = held if task.reason.code in (Code.QUESTION, Code.SCOPE_CHANGE) else None
    question = task.reason.message if asked else None
    task.messages.append(Message(by=by, text=text, question=question, asked_by=asked.role if asked else None))
    # The person has seen that a command cannot run, and wants the agent to go ahead.
    task.ignores_baseline |= task.reason.code is Code.SETUP_FAILED
    if held:
        held.answer = text
        _release(task, held)
    else:
        _carry_on(task, context)


@rule
def retry(task: Task, context: Context, rounds: int | None = None) -> None:
    require(task, Action.RETRY)
    _follow_target_again(task)
    if task.cancelled:
        task.cancelled = False
        for order in task.live_orders:
            task.reissue(order)
        if task.stage is Stage.LANDING:
            flow.enter(task, Stage.MERGE_APPROVAL)  # cancelling withdrew the approval
            if not task.verdict or task.verdict.result != "PASS":
                flow.verify(task, context)
    if task.stop:
        _carry_on(task, context, rounds)
    else:
        for order in [order for order in task.orders if order.stop]:
            assert order.stop
            unanswered = order.stop.code in (Code.QUESTION, Code.SCOPE_CHANGE)
            order.answer = (
                "Nobody answered. Stay within the request and use your judgement." if unanswered else None
            )
            order.feedback += [order.answer] if order.answer else []
            _release(task, order)


def stopped_on_red_base(task: Task, context: Context) -> bool:
    """If so, and the target has moved, the cure may be there and not in another round."""
    codes = (Code.MAX_ROUNDS, Code.NO_PROGRESS, *([Code.SETUP_FAILED] if task.stage is Stage.VERIFY else []))
    red = context.baseline is not None and not context.baseline.green
    return (
        red
        and bool(task.reason and task.reason.code in codes)
        and Action.UPDATE_BRANCH in allowed_actions(task)
    )


@rule
def retry_on_target(task: Task, context: Context, joined: Change | Conflict, rounds: int | None) -> None:
    require(task, Action.RETRY)
    flow.grant_rounds(task, context, rounds)
    _take_target(task, context, joined)


@rule
def replan(task: Task, context: Context, by: str, text: str | None) -> None:
    require(task, Action.REPLAN)
    task.messages += [Message(by=by, text=text)] if text else []
    _replan(task, context)


@rule
def reverify(task: Task, context: Context, pushed: Change | None = None) -> None:
    """A person's own commit stands in for any steps that were left."""
    require(task, Action.REPLAN if pushed else Action.REVERIFY)
    if pushed:
        if pushed.is_empty:
            raise Invalid("That commit changes nothing on the target.")
        flow.take_change(task, pushed)
    flow.skip_remaining_steps(task)
    flow.verify(task, context)


@rule
def update_branch(task: Task, context: Context, joined: Change | Conflict) -> None:
    require(task, Action.UPDATE_BRANCH)
    _take_target(task, context, joined)


def _take_target(task: Task, context: Context, joined: Change | Conflict) -> None:
    task.repairs = 0
    if isinstance(joined, Conflict):
        flow.repair(task, joined)
    else:
        flow.take_change(task, joined)
        flow.verify(task, context)


@rule
def waive(task: Task, context: Context, by: str, revision: str, kind: str, waived: str, reason: str) -> None:
    require(task, Action.WAIVE)
    _require_revision(task, revision)
    require_second_person(task, context, by)
    finding = next((each for each in task.open_findings if each.id == waived), None)
    if kind == "finding" and finding:
        finding.status, finding.closed_by, finding.closed_because = "waived", by, reason
    elif kind == "criterion" and any(each.id == waived for each in task.criteria):
        task.waivers[waived] = Waiver(by=by, reason=reason)
    else:
        raise Invalid(f"This task has no open {kind} {waived!r}.")
    flow.reconsider(task, context)


@rule
def message(task: Task, context: Context, by: str, text: str) -> None:
    require(task, Action.MESSAGE)
    task.messages.append(Message(by=by, text=text))


@rule
def cancel(task: Task, context: Context) -> None:
    require(task, Action.CANCEL)
    task.overruled += task.stage is Stage.MERGE_APPROVAL
    task.cancelled, task.approval = True, None


def _follow_target_again(task: Task) -> None:
    """With no work to carry over, the task can see what the person has committed meanwhile."""
    idle = not task.cancelled and all(order.stop and not order.repair for order in task.orders)
    if idle and task.stage is Stage.IMPLEMENT and not task.has_work and not task.verification:
        task.change, task.begun = None, False


def _release(task: Task, order: Order) -> None:
    order.failures = task.repairs = 0
    task.reissue(order)


def _carry_on(task: Task, context: Context, rounds: int | None = None) -> None:
    assert task.stop
    match task.stop.code:
        case Code.DEPENDENCY_FAILED | Code.LANDING_BLOCKED:
            task.stop = task.blocked_at = None
        case Code.UNVERIFIED:
            flow.verify(task, context)
        case Code.PLAN_FAILED:
            _replan(task, context)
        case _:
            _another_round(task, context, rounds)


def _another_round(task: Task, context: Context, rounds: int | None = None) -> None:
    flow.grant_rounds(task, context, rounds)
    flow.next_round(task, context)


def _plan_again(task: Task) -> None:
    flow.enter(task, Stage.PLAN)
    task.plan_revised = False
    task.issue(Role.PLANNER)


def _replan(task: Task, context: Context) -> None:
    flow.grant_rounds(task, context)
    task.round += 1
    # The same files may well meet the new criteria.
    task.pipeline, task.replanned, task.trees_seen = "full", True, []
    _plan_again(task)
