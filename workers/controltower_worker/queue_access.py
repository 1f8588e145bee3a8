"""Finds the server's queue from another process, and says what is wrong if it cannot. Calls block."""

import socket
from pathlib import Path

from sqlalchemy import NullPool
from sqlalchemy.exc import DBAPIError

from controltower.protocol.database import READ_QUEUE_MARK, cause_of, postgres_engine
from controltower.protocol.link import QueuePlace
from controltower_worker.link import WorkerRefused


def url_of_queue(place: QueuePlace, given: str | None) -> str:
    if place.sqlite_file:
        if given or place.host != socket.gethostname() or not Path(place.sqlite_file).is_file():
            raise WorkerRefused(
                "The server keeps its data in SQLite, which only a worker on its own machine can use, with "
                "CONTROLTOWER_DATABASE_URL unset. For other machines, give the server a PostgreSQL database."
            )
        return f"sqlite:///{place.sqlite_file}"
    if not given:
        raise WorkerRefused("The server uses PostgreSQL. Set CONTROLTOWER_DATABASE_URL to the same database.")
    if trouble := trouble_with_queue(place, given):
        raise WorkerRefused(trouble)
    return given


def trouble_with_queue(place: QueuePlace, url: str) -> str | None:
    if place.sqlite_file:
        return None
    try:
        with postgres_engine(url, poolclass=NullPool).connect() as connection:
            if connection.exec_driver_sql(READ_QUEUE_MARK).scalar() != place.mark:
                return "CONTROLTOWER_DATABASE_URL names another database than the server's."
            connection.exec_driver_sql("SELECT 1 FROM dbos.queues LIMIT 1")
    except DBAPIError as error:
        return cannot_use(error)
    return None


def cannot_use(error: DBAPIError) -> str:
    return f"Cannot use the database in CONTROLTOWER_DATABASE_URL: {cause_of(error)}"
