"""What a server or worker needs before it can start. Each failure is one line with the cure."""

import asyncio
import errno
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer
from filelock import FileLock, Timeout

from controltower.cli.local_server import default_data_dir
from controltower.cli.memory import keep_memory_low


def fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)


def require_git() -> None:
    # GitPython cannot even be imported without git, so this does not go through it.
    words = (
        subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.split()
        if shutil.which("git")
        else []
    )
    found = words[2] if len(words) > 2 else "0.0"
    if tuple(map(int, found.split(".")[:2])) < (2, 38):
        fail("Control Tower needs git 2.38 or newer on PATH: install it from https://git-scm.com/downloads")
    # Set when we are started from a hook or an alias, these would point every git call at one repository.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"):
        os.environ.pop(name, None)


def prepare_loop(on_signals: Mapping[int, Callable[[], object]]) -> None:
    keep_memory_low()
    loop = asyncio.get_running_loop()
    for number, handler in on_signals.items():
        loop.add_signal_handler(number, handler)
    # These threads mostly wait for git, so many are cheap, and a slow fetch must not use up the last.
    loop.set_default_executor(ThreadPoolExecutor(64, "blocking"))
    sys.setswitchinterval(0.001)


@contextmanager
def explaining_database_errors() -> Iterator[None]:
    from sqlalchemy.exc import DBAPIError

    from controltower.protocol.database import cause_of
    from controltower.store.migrate import NewerDatabase
    from controltower.store.tenure import NotOurDatabase

    try:
        yield
    except (NewerDatabase, NotOurDatabase) as error:
        fail(str(error))
    except DBAPIError as error:
        fail(f"Cannot use the database: {cause_of(error)}")


def data_dir_from(given: Path | None) -> Path:
    return (given or default_data_dir()).expanduser().resolve()


@contextmanager
def own_data_dir(given: Path | None) -> Iterator[Path]:
    data_dir = data_dir_from(given)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(data_dir / "server.lock").acquire(blocking=False)
    except Timeout:
        fail(f"Another Control Tower server is using {data_dir}. Stop it, or pass another --data-dir.")
    except OSError as error:
        fail(f"Cannot use {data_dir} as the data folder: {error.strerror}. Pass another --data-dir.")
    with lock:
        yield data_dir


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fail(f"Port {port} is already in use. Stop what is using it, or pass another --port.")
        fail(f"Cannot listen on {host} port {port}: {error.strerror}. Pass another --host or --port.")
    # Connections inherit it. Without it, a small frame can wait 40 ms for the one before to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def kept_secret(path: Path) -> str:
    """Made at the first start, and readable by this user alone."""
    if not (path.exists() and path.read_text().strip()):
        path.touch(mode=0o600)
        path.write_text(f"{secrets.token_urlsafe(32)}\n")
    return path.read_text().strip()
