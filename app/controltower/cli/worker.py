"""Runs a worker: the server's own, or one more in a process of its own."""

import asyncio
import itertools
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import typer
from filelock import FileLock, Timeout

from controltower.cli.environment import Environment, read_environment
from controltower.cli.local_server import default_data_dir
from controltower.cli.logs import start_logging
from controltower.cli.startup import data_dir_from, fail, prepare_loop, require_git


async def work(
    environment: Environment, stop: asyncio.Event, drain: asyncio.Event | None = None, **particulars: Any
) -> None:
    from controltower_worker.link import WorkerRefused
    from controltower_worker.startup import WorkerConfig, run_worker

    config = WorkerConfig(
        name=environment.worker_name,
        sandbox=environment.sandbox,
        disk_limit_bytes=int(environment.disk_limit_gb * 2**30),
        **particulars,
    )
    try:
        await run_worker(config, stop, drain)
    except WorkerRefused as error:
        fail(str(error))


def run_extra_worker(server: str, slots: int, given_dir: Path | None) -> None:
    require_git()
    environment = read_environment()
    start_logging(environment.log_format)
    server = server.strip().rstrip("/")
    if not server.startswith(("http://", "https://")) or not urlsplit(server).hostname:
        fail("--server must be the server's address, such as https://tower.example.com or http://server:8700")
    data_dir = data_dir_from(given_dir)
    servers_own = data_dir / "worker-token"
    token = environment.worker_token or (servers_own.read_text().strip() if servers_own.is_file() else None)
    if not token:
        fail(
            "Set CONTROLTOWER_WORKER_TOKEN to the server's value. "
            "If the server was given none, it is in the file worker-token in its data folder."
        )

    async def main(folder: Path) -> None:
        stop, drain = asyncio.Event(), asyncio.Event()

        def terminate() -> None:
            if drain.is_set():
                stop.set()
            else:
                typer.echo("Finishing the running jobs. Signal again to hand them to other workers.")
                drain.set()

        prepare_loop({signal.SIGINT: stop.set, signal.SIGTERM: terminate})
        typer.echo(f"Starting a worker with {slots} slots for {server}")
        await work(
            environment,
            stop,
            drain,
            server_url=server,
            token=token,
            data_dir=folder,
            database_url=environment.database_url,
            slots=slots,
            hidden=[data_dir, default_data_dir()],
            health_port=environment.worker_health_port,
        )

    with _free_folder(data_dir) as folder:
        asyncio.run(main(folder))


@contextmanager
def _free_folder(data_dir: Path) -> Iterator[Path]:
    """Workers and a server can be given one data folder, as the replicas of a container are."""
    with ExitStack() as stack:
        for number in itertools.count(1):
            try:
                data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(data_dir / f"worker-{number}.lock").acquire(blocking=False))
                break
            except Timeout:
                continue
            except OSError as error:
                fail(f"Cannot use {data_dir} as the data folder: {error.strerror}. Pass another --data-dir.")
        yield data_dir / f"worker-{number}"
