"""Talking about a repository with a read-only agent, and starting the tasks that it proposes."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import ConfigDict, Field
from sqlmodel import Session, col, select

from controltower.protocol.base import Filled, Shape
from controltower.protocol.conversation import CONVERSATION, Conversation, Exchange
from controltower.protocol.events import Event, EventType
from controltower.protocol.results import ProposedTask
from controltower.rules.lifecycle import flow, talking
from controltower.rules.pipelines import Stage
from controltower.rules.task import ENDED, Invalid, Reason, Refused, State, Task
from controltower.services.background import Background
from controltower.services.errors import NotFound
from controltower.services.ledger import Held, Ledger, task_row
from controltower.services.project import Project
from controltower.services.queries import Queries, page_of, position_of
from controltower.services.search import IS_CONVERSATION
from controltower.services.submissions import BatchTask, NewBatch, Submissions, new_id
from controltower.services.views import JobView, Moment, Page
from controltower.store.database import Database
from controltower.store.tables import TaskRow

_BOARD_TITLES = 100
_UNFINISHED = [state for state in State if state not in ENDED]


class Said(Shape):
    model_config = ConfigDict(extra="forbid")

    message: Annotated[Filled, Field(max_length=50_000)]
    build: bool = Field(default=False, description="Start the tasks that the answer proposes, unseen")


class Proposal(Shape):
    model_config = ConfigDict(extra="forbid")

    revision: int = Field(description="The conversation's `revision`, as you last saw it")
    tasks: list[ProposedTask] | None = Field(
        default=None, max_length=50, description="By default, as proposed"
    )


class ConversationView(Shape):
    id: str = Field(description="It also opens the task routes for events, jobs, cancel and retry")
    number: int
    project_id: str
    title: str
    answering: bool
    waiting: str | None
    reason: Reason | None = Field(description="Why the agent stopped without an answer")
    exchanges: list[Exchange]
    proposal: list[ProposedTask]
    revision: int
    budget_usd: float
    jobs: list[JobView]
    cost_usd: float
    unpriced_tokens: int
    updated_at: Moment


def _talk_of(task: Task) -> Conversation:
    if task.conversation is None:
        raise NotFound(f"There is no conversation {task.id!r}.")
    return task.conversation


@dataclass
class Conversations:
    database: Database
    ledger: Ledger
    queries: Queries
    submissions: Submissions
    background: Background

    def view(self, row: TaskRow) -> ConversationView:
        task, shown = Task.model_validate_json(row.data), self.queries.view(row)
        talk = _talk_of(task)
        return ConversationView(
            **{name: value for name, value in shown if name in ConversationView.model_fields}
            | {name: getattr(talk, name) for name in ("exchanges", "proposal")}
            | {"answering": bool(task.live_orders), "revision": talk.proposed_in}
        )

    async def get(self, task_id: str) -> ConversationView:
        return self.view(await self.database.read(lambda session: task_row(session, task_id)))

    async def newest(self, project: Project, after: str | None, limit: int) -> Page[ConversationView]:
        query = select(TaskRow).where(
            TaskRow.project_id == project.id,
            col(TaskRow.state).in_((CONVERSATION, State.NEEDS_HUMAN)),
            IS_CONVERSATION,
        )
        query = query.where(TaskRow.number < position) if (position := position_of(after)) else query
        query = query.order_by(col(TaskRow.number).desc()).limit(limit + 1)
        rows = await self.database.read(lambda session: session.exec(query).all())
        return page_of([self.view(row) for row in rows], limit, lambda view: view.number)

    async def _board(self, project: Project) -> list[str]:
        await project.glance()

        def read(session: Session) -> list[str]:
            titles = select(TaskRow.title).where(
                TaskRow.project_id == project.id, col(TaskRow.state).in_(_UNFINISHED)
            )
            return list(session.exec(titles.limit(_BOARD_TITLES)))

        return await self.database.read(read)

    async def begin(self, project: Project, said: Said, by: str) -> ConversationView:
        title = said.message.partition("\n")[0][:120]
        task = Task(
            id=new_id(), title=title, pipeline="research", submitted_by=by, conversation=Conversation()
        )
        task = talking.say(task, project.context(), by, said.message, said.build, await self._board(project))
        return self.view(
            await self.database.write(lambda t: self.ledger.create(t, project, task, said.message, None))
        )

    async def say(self, task_id: str, said: Said, by: str) -> ConversationView:
        async with self.ledger.hold(task_id) as held:
            _talk_of(held.task)
            board = await self._board(held.project)
            task = talking.say(held.task, held.context, by, said.message, said.build, board)
            data = {"by": by, "action": "message"}
            await self.ledger.save(
                held, task, Event(type=EventType.ACTION, text=f"{by} said: {said.message}", data=data)
            )
            return self.view(held.row)

    async def settle(self, task_id: str, given: Proposal, by: str, *, start: bool) -> ConversationView:
        """Keeps a person's edits to the list and, with `start`, submits it."""
        async with self.ledger.hold(task_id) as held:
            task = held.task.model_copy(deep=True)
            talk = _talk_of(task)
            if given.revision != talk.proposed_in or not talk.proposal:
                raise Refused("That list has been started or replaced since you looked. Look again.")
            talk.proposal = talk.proposal if given.tasks is None else given.tasks
            await (self._start(held, task, by) if start else self.ledger.save(held, task))
            return self.view(held.row)

    async def _start(self, held: Held, task: Task, by: str) -> None:
        talk = _talk_of(task)
        if not talk.proposal:
            raise Invalid("The list has no task to start.")
        batch = NewBatch(tasks=[BatchTask(**each.model_dump()) for each in talk.proposal])
        # By this key, a crash between the two writes cannot start the list twice.
        key = f"\n{task.id} {talk.proposed_in}"
        rows = await self.submissions.submit_batch(held.project, batch, by, key)
        talk.exchanges[talk.proposed_in - 1].started = [row.id for row in rows]
        talk.proposal, talk.builds = [], False
        if task.reason:
            flow.enter(task, Stage.DONE)
        await self.ledger.save(held, task)

    def task_changed(self, project: Project, before: Task | None, task: Task) -> None:
        if _is_to_be_built(task):
            self.background.start(self._build(task.id))

    async def repair(self) -> None:
        asked = select(TaskRow.id).where(
            TaskRow.state == CONVERSATION, col(TaskRow.data).contains('"builds":true')
        )
        for task_id in await self.database.read(lambda session: session.exec(asked).all()):
            await self._build(task_id)

    async def _build(self, task_id: str) -> None:
        async with self.ledger.hold(task_id) as held:
            if _is_to_be_built(task := held.task.model_copy(deep=True)):
                talk = _talk_of(task)
                try:
                    await self._start(held, task, talk.exchanges[-1].by)
                except Invalid as error:
                    await self.ledger.save(held, talking.list_refused(held.task, held.context, str(error)))


def _is_to_be_built(task: Task) -> bool:
    return bool(task.conversation and task.conversation.builds and task.state is State.DONE)
