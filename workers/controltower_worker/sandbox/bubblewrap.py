"""Confinement by namespaces: a job sees only the allowed files, its own processes and its own loopback."""

import asyncio
import contextlib
import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from controltower.protocol.link import SandboxStatus
from controltower_worker.sandbox import kernel
from controltower_worker.sandbox.access import Right
from controltower_worker.sandbox.kind import Launch, Stop


class Bubblewrap:
    def __init__(self, program: str) -> None:
        self._program = program
        # Abstract sockets, such as an X server's, come with the host's network unless Landlock scopes them.
        self._scoped = kernel.landlock_version() >= kernel.SCOPES and not (
            os.stat(program).st_mode & stat.S_ISUID
        )
        notes = ["Jobs with the whole network, such as `setup`, can reach the host's abstract unix sockets."]
        self.status = SandboxStatus(
            kind="bubblewrap",
            usable=True,
            confines_files=True,
            hides_secrets=True,
            confines_network=True,
            private_ports=True,
            notes=[] if self._scoped else notes,
        )

    async def start(self, launch: Launch) -> Stop:
        short, folder = launch.temporary
        if short.parent in launch.access.rules:  # the host's /tmp covers the job's own
            short.symlink_to(folder)
        info = os.fdopen(os.memfd_create("bubblewrap-info"), "rb")
        wrapper = [self._program, "--info-fd", str(info.fileno()), *arguments(launch), "--"]
        process = await asyncio.get_running_loop().run_in_executor(
            _launcher(self._scoped), lambda: launch.start(wrapper, pass_fds=[info.fileno()])
        )

        def stop() -> None:
            with info:
                info.seek(0)
                report = info.read()
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    if report.rstrip().endswith(b"}"):
                        # The namespace's first process is gone only once the kernel has ended all the others.
                        os.kill(json.loads(report)["child-pid"], signal.SIGKILL)
                    else:
                        # That process may be there unreported, and would wait for its parent for ever.
                        os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            short.unlink(missing_ok=True)

        return lambda: asyncio.to_thread(stop)


@cache
def _launcher(scoped: bool) -> ThreadPoolExecutor:
    """One lasting thread, because --die-with-parent fires when the spawning thread ends."""
    return ThreadPoolExecutor(1, "bubblewrap", kernel.scope_abstract_sockets if scoped else None)


def arguments(launch: Launch) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--share-net"] if launch.network else []
    rules = {path: right for path, right in launch.access.rules.items() if os.path.exists(path)}
    # Mounts cover earlier ones, so a readable "/" goes under the job's own /proc, /dev and /tmp.
    if whole := next((path for path in rules if path == path.parent), None):
        words += ["--ro-bind", "/", "/"]
        del rules[whole]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    sealed = [] if whole else ["/"]
    # In the job's own /tmp, a write beside the worktree would seem to succeed.
    for top in {Path(*path.parts[:3]) for path in rules if path.is_relative_to("/tmp")}:
        if top not in rules and not launch.access.right(top):
            words += ["--tmpfs", str(top)]
            sealed.append(str(top))
    for path, right in rules.items():
        if right:
            if not (path.name == ".git" and path.is_symlink()):  # a mount would follow it out of the worktree
                words += ["--bind" if right == Right.WRITE else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            words += ["--tmpfs", str(path)]
            sealed.append(str(path))
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    for link, text in launch.links.items():
        if not launch.access.right(link):
            words += ["--symlink", text, str(link)]
    short, folder = launch.temporary
    if short.parent not in rules:
        words += ["--symlink", str(folder), str(short)]
    for name in sealed:
        words += ["--remount-ro", name]
    return words
