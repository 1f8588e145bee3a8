"""A task's app, served for people to try."""

import asyncio
import secrets
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from controltower.protocol.base import Shape
from controltower.rules.preview_address import origin_of
from controltower.rules.task import ENDED, Refused, Task
from controltower.services.background import Background
from controltower.services.errands import Errands, Run
from controltower.services.ledger import Ledger
from controltower.services.project import Project

if TYPE_CHECKING:
    from httpx2 import AsyncHTTPTransport

ENTRY_PATH = "/.controltower/enter"
TICKET_SECONDS = 60
LONGEST_SECONDS = 4 * 3600  # an open page that polls is never idle
_KEPT_ENDED = 50


class PreviewView(Shape):
    state: Literal["starting", "serving", "failed", "stopped"]
    version: int = Field(default=0, description="Rises with each piece of news")
    commit: str | None = None
    status: str = ""
    output: str = ""
    failure: str | None = None
    url: str | None = Field(default=None, description="Lets one browser in, within a minute")


@dataclass
class Preview:
    run: Run
    socket: str  # a Unix socket whose connections reach the app
    http: "AsyncHTTPTransport"
    key: str = field(default_factory=secrets.token_urlsafe, repr=False)  # in the cookie of those let in
    tickets: dict[str, float] = field(default_factory=dict, repr=False)

    def issue_ticket(self) -> str:
        now, ticket = time.monotonic(), secrets.token_urlsafe()
        self.tickets = {each: until for each, until in self.tickets.items() if until > now}
        self.tickets[ticket] = now + TICKET_SECONDS
        return ticket

    def redeem(self, ticket: str) -> bool:
        return self.tickets.pop(ticket, 0) > time.monotonic()

    def touch(self) -> None:
        self.run.used_at = time.monotonic()


class Previews:
    def __init__(self, errands: Errands, ledger: Ledger, background: Background, idle_seconds: float) -> None:
        self._errands, self._ledger, self._background = errands, ledger, background
        self._idle_seconds = idle_seconds
        self._latest: dict[str, Run] = {}  # by task
        self._open: dict[str, Preview] = {}  # by errand
        ledger.listeners.append(self._task_changed)

    def serving(self, preview_id: str) -> Preview | None:
        preview = self._open.get(preview_id)
        return preview if preview and preview.run.serving else None

    async def start(self, task_id: str) -> None:
        """People who ask for the same commit share one preview."""
        async with self._ledger.hold(task_id) as held:
            change, commands = held.task.change, held.project.commands
            if not commands.preview:
                raise Refused("This project has no `preview` command. Add one in its settings.")
            if change is None:
                raise Refused("This task has no commit to preview yet.")
            if (run := self._latest.get(task_id)) and not run.ended.is_set():
                if run.errand.brief.workspace.commands == commands:
                    return
                run.end()
            run = await self._errands.start(
                "preview", held.project, commands, change.head.commit, change.base.commit
            )
            for ended in [id for id, each in self._latest.items() if each.ended.is_set()][:-_KEPT_ENDED]:
                del self._latest[ended]
            self._latest[task_id], listening = run, asyncio.Event()
            self._background.start(self._host(run, listening))
        await listening.wait()

    def stop(self, task_id: str) -> None:
        if run := self._latest.get(task_id):
            run.end()

    async def view(self, task_id: str, wait: float = 0, seen: int | None = None) -> PreviewView:
        if (run := self._latest.get(task_id)) is None:
            async with self._ledger.hold(task_id):  # refuses a task that does not exist
                return PreviewView(state="stopped")
        await run.settle(wait, seen)
        view = PreviewView.model_validate(
            {name: getattr(run, name) for name in ("version", "commit", "status", "output", "failure")}
            | {"state": "serving" if self.serving(run.id) else "starting"}
        )
        if run.ended.is_set():
            view.state = "failed" if run.failure else "stopped"
        return view

    def link(self, task_id: str, pattern: str) -> str | None:
        """Lets one browser in. None unless the preview is serving."""
        if not (run := self._latest.get(task_id)) or not (preview := self.serving(run.id)):
            return None
        preview.touch()
        return f"{origin_of(pattern, run.id)}{ENTRY_PATH}?{preview.issue_ticket()}"

    async def _host(self, run: Run, listening: asyncio.Event) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="ct-") as folder:
                path = str(Path(folder, "app"))
                door = await asyncio.start_unix_server(partial(self._errands.dial, run), path)
                try:
                    async with await asyncio.to_thread(_transport, path) as http:
                        self._open[run.id] = Preview(run, path, http)
                        listening.set()
                        await self._until_unwanted(run)
                finally:
                    door.close()
        except OSError as error:
            run.end(f"The server could not open a socket for the preview: {error}")
        finally:
            self._open.pop(run.id, None)
            listening.set()
            run.end()

    async def _until_unwanted(self, run: Run) -> None:
        await run.settle(None)
        last = time.monotonic() + LONGEST_SECONDS
        while run.serving and (left := min(run.used_at + self._idle_seconds, last) - time.monotonic()) > 0:
            try:
                await asyncio.wait_for(run.ended.wait(), left)
            except TimeoutError:
                continue

    def _task_changed(self, project: Project, before: Task | None, task: Task) -> None:
        if before and (task.head != before.head or (task.state != before.state and task.state in ENDED)):
            self.stop(task.id)


def _transport(socket: str) -> "AsyncHTTPTransport":
    import httpx2

    # The socket carries plain HTTP, so there are no certificates to load.
    return httpx2.AsyncHTTPTransport(uds=socket, verify=False, limits=httpx2.Limits(max_connections=256))
