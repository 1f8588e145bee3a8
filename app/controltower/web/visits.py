"""Tells the services who makes each request, audits it, and ends a websocket that loses its right."""

import asyncio
import time
from contextlib import suppress
from math import inf

from sqlalchemy.exc import OperationalError
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from controltower.rules.rights import Person
from controltower.services.audit import note
from controltower.services.background import log
from controltower.services.visit import Via, Visit, visiting
from controltower.web.dependencies import identify, site_of, tower_of
from controltower.web.guard import changes_something

_WAYS_IN: dict[str, Via] = {"api": "api", "mcp": "mcp", "git": "git"}
_NORMAL, _POLICY_VIOLATION = 1000, 1008


class Visits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        path = scope["path"].removeprefix(site_of(connection).prefix)
        via = _WAYS_IN.get(path.lstrip("/").partition("/")[0], "page")
        caller, address = identify(connection), connection.client and connection.client.host
        if caller:
            connection.state.caller = caller
        with visiting(Visit(via, address or None, caller)) as visit:
            if caller and scope["type"] == "websocket":
                # A page then reconnects, and learns what it may still see.
                code = _NORMAL if via == "page" else _POLICY_VIOLATION
                await self._while_allowed(connection, caller, code, receive, send)
            elif caller and changes_something(scope) and via in ("api", "page"):  # MCP and git read by POST
                await self._app(scope, receive, _auditing(connection, visit, path, send))
            else:
                await self._app(scope, receive, send)

    async def _while_allowed(
        self, connection: HTTPConnection, caller: Person, code: int, receive: Receive, send: Send
    ) -> None:
        listeners = tower_of(connection).access.listeners
        lease = asyncio.timeout(None if caller.expires_at == inf else caller.expires_at - time.time())

        def recheck() -> None:
            if not (lease.expired() or ((now := identify(connection)) and now.covers(caller))):
                lease.reschedule(0)

        try:
            async with lease:
                listeners.add(recheck)
                await self._app(connection.scope, receive, send)
        except TimeoutError:
            if not lease.expired():
                raise
            with suppress(RuntimeError, OSError, WebSocketDisconnect):  # it had just closed
                await send({"type": "websocket.close", "code": code, "reason": "Access has ended."})
        finally:
            listeners.discard(recheck)


def _auditing(connection: HTTPConnection, visit: Visit, path: str, send: Send) -> Send:
    """Records refusals, and any change that no service recorded in its own words."""

    async def audited(message: Message) -> None:
        status = message.get("status")
        # A page notes each look at a diff, which would bury what people did.
        unrecorded = status and status < 400 and not visit.recorded and not path.endswith("/looks")
        if status == 403 or unrecorded:
            named = connection.scope.get("path_params", {})
            try:
                await tower_of(connection).database.write(
                    lambda transaction: note(
                        transaction,
                        "refused" if status == 403 else "request",
                        f"{connection.scope['method']} {path}",
                        project_id=_as_id(named.get("project_id")),
                        task_id=_as_id(named.get("task_id")),
                    )
                )
            except OperationalError:
                log.exception("A request could not be put in the audit log.")
        await send(message)

    return audited


def _as_id(text: str | None) -> str | None:
    return text if text and text.isalnum() and len(text) <= 64 else None
