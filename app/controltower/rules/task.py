"""A task, as the rules see it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from controltower.protocol.base import Shape
from controltower.protocol.checks import CheckReport
from controltower.protocol.conversation import Conversation
from controltower.protocol.outcome import Snapshot
from controltower.protocol.results import Commands, Criterion, Plan, Research, Step, Work
from controltower.protocol.roles import Role
from controltower.rules.evidence import Change, Conflict, Finding, Verdict, Verification, Waiver
from controltower.rules.pipelines import PIPELINES, PipelineName, Stage
from controltower.rules.settings import ProjectSettings, RoleKey


class Refused(Exception):
    """The task's state or revision does not allow what was asked."""


class Invalid(Exception):
    """The input is wrong whatever the state."""


class State(StrEnum):
    BACKLOG = "backlog"
    WAITING = "waiting"
    PLANNING = "planning"
    PLAN_APPROVAL = "plan_approval"
    IMPLEMENTING = "implementing"
    VERIFYING = "verifying"
    MERGE_APPROVAL = "merge_approval"
    LANDING = "landing"
    DONE = "done"
    NEEDS_HUMAN = "needs_human"
    CANCELLED = "cancelled"


NEEDS_A_PERSON = (State.PLAN_APPROVAL, State.MERGE_APPROVAL, State.NEEDS_HUMAN)
ENDED = (State.DONE, State.CANCELLED)
_STATE_OF_STAGE = {
    Stage.TRIAGE: State.PLANNING,
    Stage.PLAN: State.PLANNING,
    Stage.RESEARCH: State.IMPLEMENTING,
    Stage.IMPLEMENT: State.IMPLEMENTING,
    Stage.VERIFY: State.VERIFYING,
}


class Code(StrEnum):
    QUESTION = "question"
    SCOPE_CHANGE = "scope_change"
    NO_CHANGE = "no_change"
    NO_PROGRESS = "no_progress"
    MAX_ROUNDS = "max_rounds"
    PLAN_FAILED = "plan_failed"
    UNVERIFIED = "unverified"
    BUDGET = "budget"
    AGENT_FAILED = "agent_failed"
    TURN_LIMIT = "turn_limit"
    STALLED = "stalled"
    TIME_LIMIT = "time_limit"
    SETUP_FAILED = "setup_failed"
    CONFLICT = "conflict"
    LANDING_BLOCKED = "landing_blocked"
    DEPENDENCY_FAILED = "dependency_failed"


class Reason(Shape):
    code: Code
    message: str


class Order(Shape):
    """A job that the task wants run. The job takes the order's id."""

    id: str
    role: Role
    step: str | None = None
    agent: str | None = None  # an extra reviewer's agent file
    proof: bool = False  # checks on the base plus the new tests, which should fail
    repair: Conflict | None = None
    feedback: list[str] = []  # for this job alone
    failures: int = 0
    sent_back: bool = False  # a judge has had its one chance to correct citations
    resumes: str | None = None  # the job whose conversation this one continues
    resume_commit: str | None = None
    answer: str | None = None
    stop: Reason | None = None  # set while the order waits for a person

    @property
    def judge(self) -> str:
        return f"{self.role}:{self.agent}" if self.agent else self.role


class Message(Shape):
    by: str
    text: str
    question: str | None = None
    asked_by: Role | None = None


class Approval(Shape):
    by: str | None  # None: the project's settings skip this approval
    revision: str
    at: float


class PullRequest(Shape):
    number: int
    url: str
    head: str  # what was last pushed
    approved_at: float  # which approval that was for
    heard: list[str] = []  # the comments that have been passed on
    failed: str | None = None  # the commit whose failed checks have been
    merged: bool = False


class Task(Shape):
    id: str
    title: str
    pipeline: PipelineName
    pipeline_reason: str | None = None
    submitted_by: str = ""
    authors: list[str] = []  # people who rewrote the request, edited the plan or pushed
    depends_on: list[str] = []
    priority: int = 0
    models: dict[RoleKey, str] = {}  # a person's choice for this task
    budget_usd: float | None = None
    branch: str | None = None  # the branch under review
    reverts: str | None = None
    images: int = 0
    conversation: Conversation | None = None
    issue_url: str | None = None  # the issue that it was imported from

    stage: Stage = Stage.BACKLOG
    cancelled: bool = False
    stop: Reason | None = None
    orders: list[Order] = []
    orders_issued: int = 0
    round: int = 1
    rounds_granted: int = 0  # beyond the project's `max_rounds`
    ignores_baseline: bool = False
    messages: list[Message] = []

    plan: Plan | None = None
    plan_version: int = 0
    plan_revised: bool = False
    plan_concerns: list[str] = []
    plan_approval: Approval | None = None
    replanned: bool = False

    base: Snapshot | None = None  # the target commit that the work stands on
    begun: bool = False  # an implementer has started from `base`, so it may no longer follow the target
    change: Change | None = None
    step_work: dict[str, Work] = {}
    work: list[Work] = []  # what this round's implementers said
    setbacks: list[str] = []  # the failed checks and criteria that the next implementer must mend
    trees_seen: list[str] = []

    verification: Verification | None = None
    findings: list[Finding] = []
    waivers: dict[str, Waiver] = {}  # by criterion
    verdict: Verdict | None = None
    report: Research | None = None

    approval: Approval | None = None
    overruled: int = 0  # times that a person sent back or cancelled a PASS
    conflicts: list[str] = []  # with the target as it is now
    repairs: int = 0
    blocked_at: str | None = None  # the red target commit that holds this task back
    moving_to: str | None = None  # recorded before the target moves, so that a crash lands it once
    landed_commit: str | None = None
    landed_onto: str | None = None
    reverted_by: str | None = None
    pull_request: PullRequest | None = None

    @property
    def reason(self) -> Reason | None:
        if self.cancelled:
            return None
        return self.stop or next((order.stop for order in self.orders if order.stop), None)

    @property
    def state(self) -> State:
        if self.cancelled:
            return State.CANCELLED
        if self.reason:
            return State.NEEDS_HUMAN
        return _STATE_OF_STAGE.get(self.stage) or State(self.stage)

    @property
    def waits_on_machine(self) -> bool:
        """Whether it stopped for something that a person can mend without changing any tree."""
        return self.reason is not None and self.reason.code in (Code.SETUP_FAILED, Code.LANDING_BLOCKED)

    @property
    def live_orders(self) -> list[Order]:
        return (
            []
            if self.cancelled or self.stage is Stage.DONE
            else [order for order in self.orders if not order.stop]
        )

    @property
    def subject(self) -> str:
        """The title on one line, for a commit."""
        return " ".join(self.title.split())

    @property
    def head(self) -> Snapshot | None:
        return self.change.head if self.change else self.base

    @property
    def has_work(self) -> bool:
        return self.change is not None and not self.change.is_empty

    @property
    def revision(self) -> str | None:
        if self.stage in (Stage.PLAN, Stage.PLAN_APPROVAL):
            return f"plan-{self.plan_version}" if self.plan else None
        return self.change.head.commit if self.change else None

    @property
    def criteria(self) -> list[Criterion]:
        if self.plan:
            return self.plan.criteria
        return [Criterion(id="request", text=self.title)] if PIPELINES[self.pipeline].judges else []

    @property
    def steps(self) -> list[Step]:
        return self.plan.steps if self.plan else []

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "open"]

    def order(self, order_id: str) -> Order | None:
        return next((order for order in self.orders if order.id == order_id), None)

    def issue(self, role: Role, **details: Any) -> None:
        self.orders.append(Order(id=self._next_order_id(), role=role, **details))

    def reissue(self, order: Order) -> None:
        """A job runs once, so an order that must run again gets a new id."""
        order.id, order.stop = self._next_order_id(), None

    def _next_order_id(self) -> str:
        self.orders_issued += 1
        return f"{self.id}-{self.orders_issued}"


@dataclass(frozen=True)
class Context:
    """The facts outside a task that its rules may consult."""

    settings: ProjectSettings
    commands: Commands
    now: float
    blank_repository: bool = False
    baseline: CheckReport | None = None  # on the task's base, if known


def branch_of(task_id: str) -> str:
    return f"task/{task_id}"
