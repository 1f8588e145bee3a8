"""What each change to a task adds to the figures on the insights page."""

from collections import Counter

from controltower.rules.pipelines import PIPELINES, Stage
from controltower.rules.task import NEEDS_A_PERSON, State, Task

# Time in the backlog, or while cancelled, is no part of a task's lead time.
CLOCKS = {
    **dict.fromkeys((State.PLANNING, State.IMPLEMENTING, State.VERIFYING), "agent_seconds"),
    **dict.fromkeys(NEEDS_A_PERSON, "people_seconds"),
    **dict.fromkeys((State.WAITING, State.LANDING), "queue_seconds"),
}


def counts(before: Task, task: Task) -> Counter[str]:
    approved = (
        before.stage is Stage.MERGE_APPROVAL and not before.approval and task.approval and task.approval.by
    )
    return +Counter(
        landed=int(bool(task.landed_commit and not before.landed_commit)),
        upheld=int(bool(approved)),
        overruled=task.overruled - before.overruled,
    )


def first_round(before: Task, task: Task) -> dict[str, int]:
    """Empty unless this change ends the first round, with a verdict or by starting the second."""
    ends = before.round == 1 and (task.round > 1 or (task.verdict and not before.verdict))
    if not (ends and PIPELINES[task.pipeline].lands):
        return {}
    passed = task.round == 1 and task.verdict is not None and task.verdict.result == "PASS"
    return {"first_rounds": 1, "first_round_passes": int(passed)}


def days_per_bar(days: int) -> int:
    """A day, a week or a multiple of four weeks, whichever keeps the bars readable on a phone."""
    return 1 if days <= 31 else 7 if days <= 31 * 7 else 28 * -(-days // (31 * 28))
