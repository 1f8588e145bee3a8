"""The pages that span projects: the inbox and the workers."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response, WebSocket
from starlette.requests import HTTPConnection

from controltower.rules.rights import Person
from controltower.services.errors import NotFound
from controltower.web.dependencies import Caller, ServerAdmin, Services, site_of, tower_of
from controltower.web.pages.live import Regions, draw_regions, keep_current
from controltower.web.pages.rendering import redirect, render

router = APIRouter()

_STEP, _MOST = 25, 500
Shown = Annotated[int, Query(ge=1, le=_MOST)]


@router.get("/")
async def home(request: Request, tower: Services, caller: Caller) -> Response:
    projects = tower.queries.seen_by(caller)
    if not projects and caller.is_server_admin:
        return render(request, "project/new.html")
    if len(projects) == 1 and "Mobi" not in request.headers.get("user-agent", ""):
        return redirect(request, f"/projects/{projects[0].id}")
    return await inbox(request, caller)


@router.websocket("/live")
async def follow_frame(socket: WebSocket, _caller: Caller) -> None:
    await keep_current(socket)


async def _draw_inbox(connection: HTTPConnection, caller: Person, shown: int) -> Regions:
    inbox = tower_of(connection).inbox
    tasks, count = await inbox.oldest(caller, shown), len(inbox.calls(caller))
    more = min(shown + _STEP, _MOST) if shown < min(count, _MOST) else None
    return draw_regions(connection, {"inbox": "inbox/calls.html"}, tasks=tasks, count=count, more=more)


@router.get("/inbox")
async def inbox(request: Request, caller: Caller, shown: Shown = _STEP) -> Response:
    return render(request, "inbox/page.html", regions=await _draw_inbox(request, caller, shown), shown=shown)


@router.websocket("/inbox/live")
async def follow_inbox(socket: WebSocket, caller: Caller, shown: Shown = _STEP) -> None:
    await keep_current(socket, partial(_draw_inbox, socket, caller, shown))


async def _draw_workers(connection: HTTPConnection) -> Regions:
    workers = tower_of(connection).queries.workers()
    return draw_regions(connection, {"fleet": "workers/fleet.html"}, workers=workers)


@router.get("/workers")
async def workers(request: Request, _caller: Caller) -> Response:
    return render(request, "workers/page.html", regions=await _draw_workers(request))


@router.websocket("/workers/live")
async def follow_workers(socket: WebSocket, _caller: Caller) -> None:
    await keep_current(socket, partial(_draw_workers, socket))


@router.post("/demo")
async def demo(request: Request, _caller: ServerAdmin) -> Response:
    if not (start := site_of(request).start_demo):
        raise NotFound("This server does not offer the demo. Run `controltower demo`.")
    # The demo is on another port, where the policy's form-action would not let a form's redirect go.
    return Response(status_code=204, headers={"hx-redirect": await start()})
