"""What people decide about a task. Each method returns once the new state is stored."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import ConfigDict
from sqlmodel import col, update

from controltower.git.command import GitError
from controltower.protocol.base import Filled, Shape
from controltower.protocol.events import Event, EventType
from controltower.protocol.link import Tell
from controltower.protocol.results import Plan
from controltower.rules.lifecycle import actions, world
from controltower.rules.lifecycle.actions import Action
from controltower.rules.pipelines import Stage
from controltower.rules.second_person import with_author
from controltower.rules.settings import RoleKey
from controltower.rules.task import Context, Invalid, Refused, Task, branch_of
from controltower.services.check_runs import forget_red_reports
from controltower.services.comments import with_comments
from controltower.services.endings import Endings
from controltower.services.fleet import Fleet
from controltower.services.joining import change_from_person, join_target
from controltower.services.ledger import Held, Ledger
from controltower.services.projects import merged_settings
from controltower.services.reactions import states_of
from controltower.services.roster import Roster, is_agent
from controltower.services.submissions import Body, Budget, Priority, Title
from controltower.store.database import Database, Transaction
from controltower.store.tables import JobStatus, TaskRow


class TaskEdit(Shape):
    """The title and body can change until the task starts; the rest at any time."""

    model_config = ConfigDict(extra="forbid")

    title: Title | None = None
    body: Body | None = None
    priority: Priority | None = None
    budget_usd: Budget | None = None
    models: dict[RoleKey, Filled] | None = None


def _did(by: str, action: Action, text: str, revision: str | None) -> Event:
    return Event(
        type=EventType.ACTION, text=f"{by} {text}", data={"by": by, "action": action, "revision": revision}
    )


@dataclass
class Decisions:
    database: Database
    ledger: Ledger
    roster: Roster
    fleet: Fleet
    endings: Endings

    async def _decide(
        self, task_id: str, by: str, action: Action, text: str, rule: Callable[[Task, Context], Task]
    ) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            return await self._save(held, rule(held.task, held.context), by, action, text)

    async def _save(
        self,
        held: Held,
        task: Task,
        by: str,
        action: Action,
        text: str,
        also: Callable[[Transaction], object] | None = None,
    ) -> TaskRow:
        if task.stage is Stage.WAITING:
            states = await self.database.read(partial(states_of, task_ids=task.depends_on))
            task = world.dependencies_stand(task, held.context, states)
        await self.ledger.save(held, task, _did(by, action, text, held.task.revision), also)
        return held.row

    async def _freshen(self, held: Held) -> None:
        await held.project.glance()
        held.context = held.project.context(held.context.baseline)

    async def start(self, task_id: str, by: str) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            await self._freshen(held)
            return await self._save(
                held, actions.start(held.task, held.context), by, Action.START, "started it."
            )

    async def approve(self, task_id: str, by: str, revision: str) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            task, project, adopt = actions.approve(held.task, held.context, by, revision), held.project, None
            if held.task.stage is Stage.PLAN_APPROVAL:
                await project.glance()  # the implementers start from the target as it is now
                if task.plan and task.plan.commands:
                    present = project.commands.model_dump()
                    proposed = {
                        k: v for k, v in task.plan.commands.model_dump().items() if v and not present[k]
                    }
                    adopt = partial(project.store, settings=merged_settings(project, proposed))
            return await self._save(held, task, by, Action.APPROVE, f"approved {revision[:10]}.", adopt)

    async def request_changes(self, task_id: str, by: str, message: str | None) -> TaskRow:
        """The person's pending line comments go with it, and may stand in for the message."""
        async with self.ledger.hold(task_id) as held:
            actions.require(held.task, Action.REQUEST_CHANGES)
            message, mark_sent = await with_comments(self.database, held.task, by, message)
            task = actions.request_changes(held.task, held.context, by, message)
            text = f"requested changes: {message}"
            return await self._save(held, task, by, Action.REQUEST_CHANGES, text, mark_sent)

    async def edit_plan(self, task_id: str, by: str, plan: Plan, revision: str) -> TaskRow:
        return await self._decide(
            task_id,
            by,
            Action.EDIT_PLAN,
            "edited the plan.",
            lambda t, c: actions.edit_plan(with_author(t, by), c, plan, revision),
        )

    async def answer(self, task_id: str, by: str, message: str) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            await self._freshen(held)
            task = actions.answer(held.task, held.context, by, message)
            return await self._save(held, task, by, Action.ANSWER, f"answered: {message}")

    async def retry(self, task_id: str, by: str, rounds: int | None = None) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            actions.require(held.task, Action.RETRY)
            await self._freshen(held)
            tip = held.project.target.tip
            if tip != held.task.base and actions.stopped_on_red_base(held.task, held.context):
                joined = await asyncio.to_thread(join_target, held.project, held.task, tip)
                task = actions.retry_on_target(held.task, held.context, joined, rounds)
            else:
                task = actions.retry(held.task, held.context, rounds)
            forget = partial(forget_red_reports, project=held.project) if held.task.waits_on_machine else None
            return await self._save(held, task, by, Action.RETRY, "retried it.", forget)

    async def replan(self, task_id: str, by: str, message: str | None) -> TaskRow:
        text = f"asked for a new plan. {message or ''}".strip()
        return await self._decide(
            task_id, by, Action.REPLAN, text, lambda t, c: actions.replan(t, c, by, message)
        )

    async def reverify(self, task_id: str, by: str) -> TaskRow:
        return await self._decide(task_id, by, Action.REVERIFY, "asked to verify it again.", actions.reverify)

    async def take_push(self, held: Held, by: str) -> None:
        """The person has pushed to the task's branch. If that is refused, the branch is put back."""
        try:
            ref = f"refs/heads/{branch_of(held.task.id)}"
            await held.project.glance()
            pushed = await asyncio.to_thread(change_from_person, held.project, held.task, ref)
            if pushed.head != held.task.head:
                task = actions.reverify(with_author(held.task, by), held.context, pushed)
                await self._save(held, task, by, Action.REVERIFY, f"pushed {pushed.head.commit[:10]}.")
        except (GitError, LookupError, Invalid) as error:
            await self.ledger.move_branch(held.project, held.task)
            raise Invalid(str(error)) from None

    async def update_branch(self, task_id: str, by: str) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            actions.require(held.task, Action.UPDATE_BRANCH)
            await self._freshen(held)
            joined = await asyncio.to_thread(join_target, held.project, held.task, held.project.target.tip)
            if joined == held.task.change:
                raise Refused("The branch already stands on the target's tip.")
            task = actions.update_branch(held.task, held.context, joined)
            return await self._save(
                held, task, by, Action.UPDATE_BRANCH, "merged the target into its branch."
            )

    async def waive(
        self,
        task_id: str,
        by: str,
        revision: str,
        kind: Literal["finding", "criterion"],
        waived: str,
        reason: str,
    ) -> TaskRow:
        text = f"waived {kind} {waived}: {reason}"
        return await self._decide(
            task_id,
            by,
            Action.WAIVE,
            text,
            lambda t, c: actions.waive(t, c, by, revision, kind, waived, reason),
        )

    async def message(self, task_id: str, by: str, message: str) -> TaskRow:
        """Running agents hear it at their next turn if their backend allows, and every later job is told."""
        row = await self._decide(
            task_id, by, Action.MESSAGE, f"said: {message}", lambda t, c: actions.message(t, c, by, message)
        )
        for job in self.roster.of_task(task_id):
            if is_agent(job) and job.status == JobStatus.RUNNING:
                self.fleet.send(job.worker_id, Tell(attempt=job.attempt_id, text=message))
        return row

    async def cancel(self, task_id: str, by: str) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            task = await self.endings.with_queued_work(held, actions.cancel(held.task, held.context))
            return await self._save(held, task, by, Action.CANCEL, "cancelled it.")

    async def edit(self, task_id: str, by: str, edit: TaskEdit) -> TaskRow:
        async with self.ledger.hold(task_id) as held:
            changes = edit.model_dump(exclude_none=True)
            if changes.keys() & {"title", "body"}:
                actions.require(held.task, Action.EDIT)
            text = f"changed its {', '.join(changes) or 'nothing'}."
            body = held.row.body = changes.pop("body", held.row.body)
            rewrite = update(TaskRow).where(col(TaskRow.id) == task_id).values(body=body)
            task = held.task.model_copy(update=changes)
            if edit.title is not None or edit.body is not None:
                task = with_author(task, by)
            return await self._save(
                held, task, by, Action.EDIT, text, lambda transaction: transaction.run(rewrite)
            )
