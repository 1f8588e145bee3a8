"""Which changes of a task are announced, in what words, and how a webhook is signed."""

import base64
import hmac
from typing import Literal

from controltower.protocol.base import Shape
from controltower.rules.inert import inert
from controltower.rules.narration import describe_state
from controltower.rules.task import NEEDS_A_PERSON, State, Task

RETRY_SECONDS = (1, 5, 30, 120, 600, 1800, 7200, 21_600)
NoticeType = Literal["task.needs_you", "task.landed", "test"]


class Notice(Shape):
    type: NoticeType
    at: float
    project_id: str | None = None
    project: str = "Control Tower"
    task_id: str | None = None
    title: str
    state: State | None = None
    reason: str | None = None
    revision: str | None = None
    landed_commit: str | None = None
    text: str
    url: str

    def for_chat(self) -> tuple[str, str]:
        return inert(f"{self.project}: {self.title}")[:240], f"{inert(self.text)}\n{self.url}"


def notice_of(task: Task, project_id: str, project: str, address: str, now: float) -> Notice | None:
    needs_someone = task.state in NEEDS_A_PERSON
    if not (needs_someone or task.landed_commit):
        return None
    return Notice(
        type="task.needs_you" if needs_someone else "task.landed",
        at=now,
        project_id=project_id,
        project=project,
        task_id=task.id,
        title=task.title,
        state=task.state,
        reason=task.reason.code if task.reason else None,
        revision=task.revision,
        landed_commit=task.landed_commit,
        text=describe_state(task).partition("\n")[0][:300],  # what follows is a command's output
        url=f"{address}/tasks/{task.id}",
    )


def signed_headers(secret: str, notice_id: str, now: float, body: str) -> dict[str, str]:
    """As the Standard Webhooks specification has them."""
    key, stamp = base64.b64decode(secret.removeprefix("whsec_")), str(int(now))
    digest = hmac.digest(key, f"{notice_id}.{stamp}.{body}".encode(), "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": notice_id,
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
