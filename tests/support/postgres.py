"""A real PostgreSQL, on a loopback port, that lasts as long as the tests."""

import atexit
import functools
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import require

_CHOSEN = os.environ.get("CONTROLTOWER_TEST_DATABASE")
assert _CHOSEN in (None, "sqlite", "postgresql"), "CONTROLTOWER_TEST_DATABASE is sqlite or postgresql"
BOTH = [_CHOSEN] if _CHOSEN else ["sqlite", "postgresql"]
PASSWORD = "database-password-for-tests"


def chosen_database(default):
    return _CHOSEN or default


def free_port():
    """Below the range that the kernel hands out, or another test's connection could take it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    return debian[-1] if debian else Path(require("initdb")).resolve().parent


class Postgres:
    def __init__(self, durable=False):
        """Without `durable`, it outlives its own crash but not the machine's."""
        self.programs, self.port, self.numbers = _programs(), free_port(), itertools.count(1)
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="controltower-postgres-"))
        self.how = {"cwd": self.folder, "env": {"LANG": "C.UTF-8"}}
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.how |= {"user": "nobody", "group": 65534, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = ["--username=tower", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "data"]
        subprocess.run([self.programs / "initdb", *options], check=True, capture_output=True, **self.how)
        self.settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        self.settings += [] if durable else ["--fsync=off", "--max_connections=300"]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            command = [self.programs / "postgres", "-D", "data", *self.settings]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **self.how)
        while True:
            assert self.process.poll() is None, log.read_text()
            try:
                psycopg.connect(self.url("postgres")).close()
                return self
            except psycopg.OperationalError:
                time.sleep(0.03)

    def stop(self, how=signal.SIGINT):
        """SIGINT is its fast shutdown. SIGQUIT is a crash, which the next start recovers from."""
        if self.process.poll() is None:
            backends = psutil.Process(self.process.pid).children()
            self.process.send_signal(how)
            self.process.wait(60)
            psutil.wait_procs(backends, 10)

    def url(self, database, user="tower", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"tower{next(self.numbers)}"
        query(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def query(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@functools.cache
def shared_postgres():
    """For tests that do not stop it."""
    postgres = Postgres().start()
    atexit.register(postgres.__exit__)
    return postgres
