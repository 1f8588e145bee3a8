"""What a provider's refusal means for a job that an agent CLI runs."""

import time
from collections.abc import Mapping

from controltower.protocol.outcome import FailureKind
from controltower_worker.agent.errors import meaning, paused
from controltower_worker.backends.base import JobFailed
from controltower_worker.backends.cli.accounts import Account
from controltower_worker.backends.cli.shapes import count, inner
from controltower_worker.quota import LONGEST_PAUSE_SECONDS

USED_UP = {"usage_limit_reached", "insufficient_quota"}


class WrongCredential(JobFailed):
    def __init__(self, account: Account, said: str) -> None:
        cure = f"The provider rejected the worker's {account.variable}. Correct it, then retry."
        super().__init__(FailureKind.REFUSED, f"{cure} It said: {said}")


def refusal(
    account: Account, status: int | None, headers: Mapping[str, str], body: object, model: str
) -> Exception:
    """As `meaning`, with the limits of subscriptions. `status` is None for an error within a stream."""
    error = inner(body, "error")
    said = str(error.get("message") or body)[:500]
    if status == 401:
        return WrongCredential(account, said)
    plan_spent = status == 429 and headers.get("anthropic-ratelimit-unified-status") == "rejected"
    if plan_spent or USED_UP & {str(error.get("type")), str(error.get("code"))}:
        stated = headers.get("anthropic-ratelimit-unified-reset", "")
        seconds = (int(stated) if stated.isdecimal() else count(error, "resets_at")) - time.time()
        message = f"The usage limit of {account.variable} is reached. The provider said: {said}"
        return paused(message, min(seconds, LONGEST_PAUSE_SECONDS) if seconds > 0 else 0)
    return meaning(status, body, headers.get("retry-after", ""), model)
