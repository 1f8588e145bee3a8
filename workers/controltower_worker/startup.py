"""Starts a worker: finds out what its machine can do, and where its queue is."""

import asyncio
import importlib
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from controltower.protocol.link import BackendStatus, Hello, QueuePlace
from controltower_worker.backends import registry
from controltower_worker.browser.locate import find_chromium
from controltower_worker.health import answering_health
from controltower_worker.link import WorkerRefused, knock
from controltower_worker.ports import SharedPorts
from controltower_worker.runner import Machine
from controltower_worker.sandbox.provider import Sandboxes
from controltower_worker.worker import Worker
from controltower_worker.workspace.pool import Pool
from controltower_worker.workspace.repository import Server


@dataclass(frozen=True)
class WorkerConfig:
    server_url: str
    token: str = field(repr=False)
    data_dir: Path
    database_url: str | None = field(repr=False)  # None: the SQLite file of a server on this machine
    slots: int
    name: str
    local: bool = False
    sandbox: Literal["auto", "bubblewrap", "landlock", "off"] = "auto"
    disk_limit_bytes: int = 20 * 2**30  # for idle worktrees and fetched commits
    hidden: Sequence[Path] = ()  # folders that no job may read, beside `data_dir`
    health_port: int | None = None


def _survey() -> tuple[list[BackendStatus], bool]:
    """The slow parts of starting, which block."""
    importlib.import_module("controltower_worker.queue")
    return registry.statuses(), find_chromium() is not None


async def run_worker(config: WorkerConfig, stop: asyncio.Event, drain: asyncio.Event | None = None) -> None:
    """`stop` interrupts the running jobs; `drain` lets them finish. Raises WorkerRefused if it cannot run."""
    data_dir = config.data_dir.resolve()
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(data_dir / "worker.lock").acquire(blocking=False)
    except Timeout:
        raise WorkerRefused(f"Another worker uses {data_dir}. Give this one its own --data-dir.") from None
    workers: list[Worker] = []

    def health() -> str | None:
        return workers[0].health() if workers else f"Starting, or waiting for {config.server_url}."

    with lock:
        async with answering_health(config.health_port, health):
            await _serve(config, data_dir, stop, drain or asyncio.Event(), workers.append)


async def _knock_until(server: Server, *endings: asyncio.Event) -> QueuePlace | None:
    knocking = asyncio.create_task(knock(server))
    waits: list[asyncio.Task[object]] = [knocking, *(asyncio.create_task(each.wait()) for each in endings)]
    done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return knocking.result() if knocking in done else None


def _succeed(record: Path, worker_id: str) -> str | None:
    """Notes whose data folder this is, and returns whose it was."""
    before = record.read_text() if record.exists() else None
    with suppress(OSError):  # a full disk is reported to the server, so it must not stop the start
        record.write_text(worker_id)
    return before or None


async def _serve(
    config: WorkerConfig,
    data_dir: Path,
    stop: asyncio.Event,
    drain: asyncio.Event,
    made: Callable[[Worker], None],
) -> None:
    from controltower_worker.queue_access import trouble_with_queue, url_of_queue

    server, url, place = Server(config.server_url, config.token), config.database_url or "", None
    hidden = [data_dir, *(path.resolve() for path in config.hidden)]
    if not config.local:
        if (place := await _knock_until(server, stop, drain)) is None:
            return
        url = await asyncio.to_thread(url_of_queue, place, config.database_url)
        hidden += [Path(place.sqlite_file).parent] if place.sqlite_file else []
    sandboxes, (backends, browser) = await asyncio.gather(
        Sandboxes.detect(config.sandbox, hidden=hidden, scratch=data_dir / "sandbox"),
        asyncio.to_thread(_survey),
    )
    from controltower_worker.queue import JobQueue

    worker_id = uuid.uuid4().hex[:16]
    hello = Hello(
        worker_id=worker_id,
        name=config.name,
        slots=config.slots,
        local=config.local,
        sandbox=sandboxes.status,
        backends=backends,
        browser=browser,
        replaces=_succeed(data_dir / "worker-id", worker_id),
    )
    pool = Pool(data_dir / "projects", server, config.disk_limit_bytes)
    ports = None if sandboxes.status.private_ports else SharedPorts()
    queue = JobQueue(url, worker_id)
    made(worker := Worker(Machine(data_dir, hidden, pool, sandboxes, ports), queue, server, hello, place))
    loop = asyncio.get_running_loop()
    watching = place and asyncio.create_task(worker.watch_queue(partial(trouble_with_queue, place, url)))
    try:
        await asyncio.to_thread(
            queue.start, lambda attempt: loop.call_soon_threadsafe(worker.accept, attempt)
        )
        await worker.run(stop, drain)
    finally:
        if watching:
            watching.cancel()
        pool.close()
        await asyncio.to_thread(queue.stop)
