"""The websocket between a worker and the server, one JSON message in each frame.

A worker in its own process first sends Knock, to learn whether it may join and where the queue is.
A worker says Hello and gets Welcome. The server puts an attempt's id on the worker's DBOS queue and sends
Wake. The worker sends Claim, gets Granted, and sends Reports until one holds the outcome.
"""

from typing import Annotated, Literal

from pydantic import Field

from controltower.protocol.base import Shape
from controltower.protocol.brief import Brief, Repository
from controltower.protocol.events import Checkpoint, Event, Evidence, Usage
from controltower.protocol.outcome import Outcome
from controltower.protocol.roles import BackendName

PROTOCOL_VERSION = 2  # raise it when an older peer would misread or ignore something that matters
LINK_PATH = "/api/v1/worker/link"
MAX_FRAME_BYTES = 64 * 2**20

DBOS_APPLICATION = "controltower"
DBOS_VERSION = "1"  # constant, or an upgrade would strand queued jobs
DBOS_WORKFLOW = "run_job"  # its one argument is the attempt's id
DBOS_POLL_SECONDS = 5  # only a fallback: the server's Wake starts each poll that matters


def queue_name(worker_id: str) -> str:
    return f"worker-{worker_id}"


class SandboxStatus(Shape):
    """What the self-test found."""

    kind: Literal["bubblewrap", "landlock", "sandbox-exec", "none"]
    usable: bool  # files are confined and secrets hidden, or an admin opted out
    confines_files: bool = False
    hides_secrets: bool = False
    confines_network: bool = False
    private_ports: bool = False
    notes: list[str] = []  # what does not hold, and the cure


class BackendStatus(Shape):
    name: BackendName
    ready: bool
    detail: str = ""  # how it signs in, or what to set
    caveats: list[str] = []


class QueuePlace(Shape):
    mark: str | None = None  # on PostgreSQL
    sqlite_file: str | None = None  # otherwise, which only a worker on `host` can use
    host: str | None = None


class Knock(Shape):
    type: Literal["knock"] = "knock"
    version: int = PROTOCOL_VERSION


class Hello(Shape):
    type: Literal["hello"] = "hello"
    version: int = PROTOCOL_VERSION
    worker_id: str  # new at each start
    name: str
    slots: int
    local: bool = False  # in the server's own process, so it reads the mirrors directly
    sandbox: SandboxStatus
    backends: list[BackendStatus]
    browser: bool = False
    running: list[str] = []  # attempts that it still holds, after a reconnection
    replaces: str | None = None  # the worker that had its data folder before, and so has ended
    draining: bool = False
    trouble: str | None = None


class Heartbeat(Shape):
    type: Literal["heartbeat"] = "heartbeat"
    draining: bool = False  # wants no more jobs
    trouble: str | None = None  # why it can take no job now, with the cure


class Goodbye(Shape):
    """The worker is ending. Whatever it has not reported can go to another at once."""

    type: Literal["goodbye"] = "goodbye"


class Claim(Shape):
    type: Literal["claim"] = "claim"
    attempt: str


class Report(Shape):
    """An attempt has one unacknowledged report at a time and resends it after a reconnection."""

    type: Literal["report"] = "report"
    attempt: str
    token: str
    sequence: int  # from 1; a number seen before is acknowledged again and not applied
    events: list[Event] = []
    usage: list[Usage] = []
    evidence: list[Evidence] = []
    checkpoint: Checkpoint | None = None
    asks_budget: bool = False  # most reports only bring lines, and are spared that query
    reserve_usd: float | None = None  # for model calls that it wants to make at once
    outcome: Outcome | None = None


class Welcome(Shape):
    type: Literal["welcome"] = "welcome"
    refusal: str | None = None
    queue: QueuePlace = QueuePlace()
    heartbeat_seconds: float = 3


class Wake(Shape):
    type: Literal["wake"] = "wake"


class Granted(Shape):
    type: Literal["granted"] = "granted"
    attempt: str
    token: str = ""
    brief: Brief | None = None  # None: the attempt is no longer wanted


class Ack(Shape):
    type: Literal["ack"] = "ack"
    attempt: str
    sequence: int
    fenced: bool = False  # another attempt took over: stop, and report nothing more
    over_budget: bool = False  # if the report asked: make no further model call
    reserved: bool = False


class Cancel(Shape):
    """Stop, commit what is there, and report a `cancelled` failure."""

    type: Literal["cancel"] = "cancel"
    attempt: str


class Tell(Shape):
    """A person's message for a running agent."""

    type: Literal["tell"] = "tell"
    attempt: str
    text: str


class Warm(Shape):
    """Prepare idle worktrees at this commit, so that the next job starts at once."""

    type: Literal["warm"] = "warm"
    repository: Repository
    commit: str


class Summon(Shape):
    """Open this errand's websocket."""

    type: Literal["summon"] = "summon"
    errand: str


FromWorker = Annotated[Hello | Heartbeat | Goodbye | Claim | Report, Field(discriminator="type")]
FromServer = Annotated[
    Welcome | Wake | Granted | Ack | Cancel | Tell | Warm | Summon, Field(discriminator="type")
]
