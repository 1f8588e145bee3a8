"""One job's hold on a worktree, and the sandboxes that it opens there."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from controltower.protocol.brief import Brief, Secret
from controltower.protocol.events import Event, EventType
from controltower.protocol.masking import Masker
from controltower.protocol.outcome import Snapshot
from controltower.protocol.roles import Role
from controltower_worker.sandbox.base import Completed, Policy, Sandbox
from controltower_worker.sandbox.output import Output
from controltower_worker.sandbox.provider import Sandboxes
from controltower_worker.workspace.listing import tree_of
from controltower_worker.workspace.pool import Pool
from controltower_worker.workspace.scrubbing import scrub
from controltower_worker.workspace.setup import Recipe, ensure_setup, recipes_for
from controltower_worker.workspace.worktree import Worktree

READ_ONLY_ROLES = frozenset({Role.TRIAGER, Role.PLANNER, Role.PLAN_REVIEWER, Role.RESEARCHER})
SLOW_SECONDS = 0.5


class Lease:
    tree: Worktree

    def __init__(self, pool: Pool, sandboxes: Sandboxes, brief: Brief, emit: Callable[[Event], None]) -> None:
        self._pool = pool
        self._sandboxes = sandboxes
        self._brief = brief
        self._emit = emit
        self._workspace = brief.workspace
        self._project = pool.project(brief.workspace.repository)
        self._acquired = False
        # A judge's edits are dropped anyway, and its checks and preview need to write.
        only_plans = brief.commit and brief.guidance.agent and brief.guidance.agent.permission_mode == "plan"
        self.writable = brief.role not in READ_ONLY_ROLES and not only_plans
        self.commit = (brief.resume and brief.resume.commit) or brief.workspace.start  # whose files it gets
        self.next_commit = brief.workspace.base

    def say(self, text: str) -> None:
        self._emit(Event(type=EventType.STATUS, text=text))

    def show(self, output: str) -> None:
        self._emit(Event(type=EventType.OUTPUT, text=output))

    async def prepare(self) -> Completed | None:
        """Gives a clean checkout, each time that it is called. Returns the setup that failed, if one did."""
        workspace = self._workspace
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self.say, "Preparing the worktree")

        async def run_setup(recipe: Recipe) -> Completed:
            slow.cancel()
            # On a task's own commit, setup runs what an agent wrote.
            trusted = recipe.commit == workspace.base
            return await self.run_setup([each for each in workspace.secrets if trusted or each.for_checks])

        try:
            needs_setup = self.writable and bool(workspace.commands.setup)
            recipes = []
            if needs_setup or self._project.repository.url:
                recipes = await asyncio.to_thread(self._obtain, needs_setup)
            if not self._acquired:
                self.tree = self._pool.acquire(self._project, self.commit, {recipe.key for recipe in recipes})
                self._acquired = True
            failed = None
            if needs_setup:
                failed = await ensure_setup(self.tree, workspace, self.commit, recipes, run_setup)
            placed = await self.tree.call(self._hand_over)
        finally:
            slow.cancel()
        self._pool.top_up(self._project, workspace.base)
        for name in sorted(workspace.copied_files.keys() - placed):
            self.say(f"{name} was not copied in: the commit has a file or a link in its way")
        return failed

    @asynccontextmanager
    async def sandbox(
        self, *, for_setup: bool = False, readable: Sequence[Path] = (), secrets: Sequence[Secret] = ()
    ) -> AsyncIterator[Sandbox]:
        policy = Policy(
            worktree=self.tree.path,
            home=self.tree.home,
            git_dirs=self.tree.git_dirs,
            writable=self.writable,
            network=for_setup or self._workspace.network,
            readable=[*(Path(path).expanduser() for path in self._workspace.readable_paths), *readable],
            env={secret.name: secret.value for secret in secrets},
        )
        sandbox = self._sandboxes.open(policy)
        try:
            yield sandbox
        finally:
            closing = asyncio.ensure_future(sandbox.close())
            try:
                await asyncio.shield(closing)
            finally:
                await closing  # even when cancelled: nothing may still write once the files are read

    async def run(self, sandbox: Sandbox, command: str) -> Completed:
        """Runs one of the project's commands and shows its output, with the project's secrets masked."""
        limit, secrets = self._brief.limits.check_seconds, self._workspace.secrets
        if not secrets:
            return await sandbox.run(command, limit, self.show)
        masker, output = Masker(secret.value for secret in secrets), Output(self.show)
        completed = await sandbox.run(command, limit, lambda chunk: output.add(masker.feed(chunk)))
        output.add(masker.flush())
        return Completed(completed.exit_code, output.text())

    async def run_setup(self, secrets: Sequence[Secret] = ()) -> Completed:
        """An agent that asks for it gives no secrets, since it could read them while setup runs."""
        self.say("Running setup")
        started = time.time_ns()
        async with self.sandbox(for_setup=True, secrets=secrets) as sandbox:
            completed = await self.run(sandbox, self._workspace.commands.setup or "")
        if secrets:
            folders, values = (self.tree.path, self.tree.home), [secret.value for secret in secrets]
            if scrubbed := await self.tree.call(scrub, folders, values, started):
                names = ", ".join(path.name for path in scrubbed[:10])
                self.say(f"A secret was blanked out of files that setup wrote: {Masker(values).mask(names)}")
        withheld = [secret.name for secret in self._workspace.secrets if secret not in secrets]
        if withheld and completed.exit_code != 0:
            why = (
                f"\n[Setup ran this task's changes, so it was not given {', '.join(withheld)}. Outside an "
                "agent's run, a task's code gets the secrets that are marked for checks too.]"
            )
            self.show(why)
            return Completed(completed.exit_code, completed.output + why)
        return completed

    async def saved_files(self) -> Snapshot | None:
        """The files that a resumed job would have started with, if they differ from its start."""

        def look_up() -> Snapshot | None:
            self._obtain(needs_setup=False)
            store = self._project.repository.store
            tree = tree_of(store, self.commit)
            changed = tree != tree_of(store, self._workspace.start)
            return Snapshot(commit=self.commit, tree=tree) if changed else None

        return None if self.commit == self._workspace.start else await asyncio.to_thread(look_up)

    def release(self) -> None:
        if self._acquired:
            self._acquired = False
            self._pool.release(self._project, self.tree, self.next_commit, self._workspace.base)

    def _obtain(self, needs_setup: bool) -> list[Recipe]:
        workspace, repository = self._workspace, self._project.repository
        parents = self._brief.commit.parents if self._brief.commit else []
        repository.obtain([workspace.base, workspace.start, self.commit, *parents])
        return recipes_for(repository.store, workspace, self.commit) if needs_setup else []

    def _hand_over(self) -> list[str]:
        if self.tree.pristine and not self._workspace.commands.setup:
            self.tree.drop_setup()
        self.tree.reset(self.commit, self._workspace.base)
        return self.tree.hand_over(self.commit, self._workspace.copied_files)
