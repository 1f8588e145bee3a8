"""The backends that this worker offers. Each is imported when a job first needs it."""

import asyncio
import gc
import importlib
from dataclasses import dataclass

from controltower.protocol.link import BackendStatus
from controltower.protocol.outcome import FailureKind
from controltower.protocol.roles import BackendName
from controltower_worker.backends.base import Backend, JobFailed


@dataclass(frozen=True)
class Modules:
    run: str  # has `async def run(job)`
    status: str  # cheap to import
    reporter: str = "status"  # its function that gives the BackendStatus


BACKENDS: dict[BackendName, Modules] = {
    "anthropic": Modules("builtin", "builtin_status"),
    "claude-code": Modules("claude_code", "cli.statuses", "claude_code"),
    "codex": Modules("codex", "cli.statuses", "codex"),
    "cursor": Modules("cursor", "cli.statuses", "cursor"),
    "acp": Modules("acp", "cli.statuses", "acp"),
    "command": Modules("command", "command"),
}
_loaded: dict[BackendName, Backend] = {}


def statuses() -> list[BackendStatus]:
    """Blocks."""
    return [
        getattr(importlib.import_module(f".{each.status}", __package__), each.reporter)()
        for each in BACKENDS.values()
    ]


async def load(name: BackendName) -> Backend:
    if name not in BACKENDS:
        message = f"This worker has no {name} backend. Choose one of: {', '.join(BACKENDS)}."
        raise JobFailed(FailureKind.REFUSED, message)
    if name not in _loaded:
        module = await asyncio.to_thread(importlib.import_module, f".{BACKENDS[name].run}", __package__)
        _loaded[name] = module.run
        gc.freeze()  # an SDK's classes live for ever, and scanning them would hold up the loop
    return _loaded[name]
