"""What an assistant can do: submit and read. Every decision about a task stays with people."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from pydantic import Field
from starlette.requests import Request

from controltower.protocol.base import Shape, Text
from controltower.protocol.results import Plan
from controltower.rules.evidence import Verdict
from controltower.rules.pipelines import PipelineName
from controltower.rules.rights import Person, Rank
from controltower.rules.task import Reason, State
from controltower.services.project import Project
from controltower.services.search import Filter
from controltower.services.submissions import MAX_BATCH, BatchTask, Body, NewBatch, NewTask, Title
from controltower.services.tower import Tower
from controltower.services.views import Page, TaskView
from controltower.services.visit import require
from controltower.services.waiting import AT_REST, MAX_WAIT_SECONDS
from controltower.web.dependencies import public_address, signed_in

_LONGEST_DIFF = 60_000  # bytes; more would crowd out the assistant's conversation

Call = Context[None, Request]
Key = Annotated[
    Annotated[str, Field(pattern=r"^[ -~]{1,500}$")] | None,
    Field(description="Any text. A repeat with the same key gives the same tasks and makes no more."),
]


class ProjectLine(Shape):
    id: str
    name: str
    repo: str
    target_branch: str
    paused: bool


class TaskLine(Shape):
    id: str
    url: str = Field(description="The task's page, where a person approves or answers")
    project_id: str
    title: str
    pipeline: PipelineName
    state: State
    round: int
    cost_usd: float
    reason: Reason | None
    waiting: str | None


class TaskDetail(TaskLine):
    body: str
    depends_on: list[str]
    revision: str | None
    plan: Plan | None
    verdict: Verdict | None
    report: str | None
    sources: list[str]
    landed_commit: str | None


def _request(call: Call) -> Request:
    assert call.request_context.request
    return call.request_context.request


def _fields(call: Call, task: TaskView) -> dict[str, Any]:
    return {**dict(task), "url": public_address(_request(call), f"/tasks/{task.id}")}


@dataclass
class Tools:
    tower: Tower

    @property
    def reading(self) -> list[Callable[..., Any]]:
        return [self.list_projects, self.list_tasks, self.get_task, self.wait_for_task, self.get_diff]

    @property
    def submitting(self) -> list[Callable[..., Any]]:
        return [self.submit_task, self.submit_tasks]

    async def _project(self, call: Call, project_id: str, rank: Rank) -> tuple[Project, Person]:
        require(person := await signed_in(_request(call)), rank, project_id)
        return self.tower.projects[project_id], person

    async def _shown(self, call: Call, task: TaskView) -> TaskDetail:
        require(await signed_in(_request(call)), Rank.VIEWER, task.project_id, task.id)
        return TaskDetail(**_fields(call, task))

    async def list_projects(self, call: Call) -> Page[ProjectLine]:
        """List the repositories that tasks can be submitted to."""
        queries = self.tower.queries
        views = map(queries.project, queries.seen_by(await signed_in(_request(call))))
        return Page(items=[ProjectLine(**dict(view)) for view in views], next=None)

    async def submit_task(
        self,
        call: Call,
        project_id: str,
        title: Title,
        body: Annotated[Body, Field(description="The request in full. Agents know nothing else of it.")] = "",
        pipeline: Annotated[
            PipelineName,
            Field(
                description="full: plan, build and review. quick: build and review. solo: build. "
                "research: a report and no change. review: judge `branch`. auto: a model chooses."
            ),
        ] = "full",
        depends_on: Annotated[tuple[str, ...], Field(description="Ids of tasks to be done first")] = (),
        start: Annotated[bool, Field(description="False leaves it in the backlog")] = True,
        branch: str | None = None,
        idempotency_key: Key = None,
    ) -> TaskDetail:
        """Hand one piece of work to the coding agents. It spends the project's money."""
        project, person = await self._project(call, project_id, Rank.MEMBER)
        new = NewTask(
            title=title, body=body, pipeline=pipeline, depends_on=list(depends_on), start=start, branch=branch
        )
        row = await self.tower.submissions.submit(project, new, person.name, idempotency_key)
        return TaskDetail(**_fields(call, self.tower.queries.view(row)))

    async def submit_tasks(
        self,
        call: Call,
        project_id: str,
        tasks: Annotated[list[BatchTask], Field(min_length=1, max_length=MAX_BATCH)],
        idempotency_key: Key = None,
    ) -> Page[TaskLine]:
        """Submit several tasks, all or none. Give one a `name`, and others can list it in `depends_on`."""
        project, person = await self._project(call, project_id, Rank.MEMBER)
        rows = await self.tower.submissions.submit_batch(
            project, NewBatch(tasks=tasks), person.name, idempotency_key
        )
        return Page(
            items=[TaskLine(**_fields(call, task)) for task in self.tower.queries.views(rows)], next=None
        )

    async def list_tasks(
        self,
        call: Call,
        project_id: str,
        state: State | None = None,
        search: Annotated[Text, Field(max_length=500, description="Words of the title or body")] = "",
        after: Annotated[str | None, Field(description="The `next` of the page before")] = None,
        limit: Annotated[int, Field(ge=1, le=200)] = 30,
    ) -> Page[TaskLine]:
        """List a project's tasks, newest first."""
        project, _ = await self._project(call, project_id, Rank.VIEWER)
        page = await self.tower.queries.tasks(
            [project], Filter(search, state), after, limit, newest_first=True
        )
        return Page(items=[TaskLine(**_fields(call, task)) for task in page.items], next=page.next)

    async def get_task(self, call: Call, task_id: str) -> TaskDetail:
        """Read a task's state, plan, verdict and report."""
        return await self._shown(call, await self.tower.queries.task(task_id))

    async def wait_for_task(
        self, call: Call, task_id: str, seconds: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 45
    ) -> TaskDetail:
        """Wait until a task needs a person or has ended. If it is still working afterwards, call again."""
        await self.get_task(call, task_id)  # only those who may see it may wait for it
        return await self._shown(call, await self.tower.waiting.until(task_id, AT_REST, seconds))

    async def get_diff(
        self,
        call: Call,
        task_id: str,
        paths: Annotated[
            tuple[Text, ...], Field(max_length=100, description="Only these files or folders")
        ] = (),
    ) -> str:
        """Read a task's change as a patch."""
        await self.get_task(call, task_id)
        _, file = await self.tower.diffs.patch(task_id, "", paths)
        with file:
            text = file.read(_LONGEST_DIFF).decode(errors="replace")
            if file.read(1):
                text += "\n[The rest is left out. Ask for some `paths`.]"
        return text or "There is no change to show."
