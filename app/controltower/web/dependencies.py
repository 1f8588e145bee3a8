"""What routes ask for: the services, and who is calling."""

import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.dependencies.models import Dependant
from fastapi.routing import iter_route_contexts
from starlette.requests import HTTPConnection

from controltower.rules.rights import Person, Rank
from controltower.services.ledger import task_row
from controltower.services.project import Project
from controltower.services.tower import Tower
from controltower.services.visit import require
from controltower.web.guard import changes_something, is_our_origin
from controltower.web.site import Site


def tower_of(connection: HTTPConnection) -> Tower:
    tower: Tower = connection.app.state.tower
    return tower


def site_of(connection: HTTPConnection) -> Site:
    site: Site = connection.app.state.site
    return site


def public_address(connection: HTTPConnection, path: str) -> str:
    origin = (
        site_of(connection).public_url
        or f"http{'s' if connection.url.is_secure else ''}://{connection.url.netloc}"
    )
    return origin.rstrip("/") + path


def token_of(connection: HTTPConnection) -> str | None:
    scheme, _, value = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and "/git/" in connection.scope["path"]:  # git's own prompt sends this
        with suppress(ValueError):
            return base64.b64decode(value).decode().partition(":")[2]
    return value.strip() if scheme.lower() == "bearer" else None


def session_of(connection: HTTPConnection) -> str:
    return token_of(connection) or connection.cookies.get(site_of(connection).cookie, "")


def identify(connection: HTTPConnection) -> Person | None:
    access = tower_of(connection).access
    if token := token_of(connection):
        return access.bearer_of(token)
    return access.holder_of(session_of(connection))


async def signed_in(connection: HTTPConnection) -> Person:
    if (person := identify(connection)) is None:
        raise HTTPException(
            401, "Sign in, or send `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
        )
    # A browser sends the cookie by itself, so the request must also prove that our page made it.
    by_cookie = changes_something(connection.scope) and not token_of(connection)
    if by_cookie and not is_our_origin(connection.headers, site_of(connection)):
        raise HTTPException(403, "A request with a cookie must come from this site. Scripts use a token.")
    connection.state.caller = person
    return person


async def _caller(connection: HTTPConnection) -> Person:
    """Every right is built on this, and that is how a route is known to declare one."""
    return await signed_in(connection)


async def from_worker(connection: HTTPConnection) -> None:
    if not tower_of(connection).access.is_worker(token_of(connection) or ""):
        cure = "Give the server and the worker one CONTROLTOWER_WORKER_TOKEN."
        raise HTTPException(401, f"Wrong worker token. {cure}")


async def _checks_for_itself() -> None:
    pass


async def _tower(connection: HTTPConnection) -> Tower:
    return tower_of(connection)


Services = Annotated[Tower, Depends(_tower)]
Caller = Annotated[Person, Depends(_caller)]


async def _project(project_id: str, connection: HTTPConnection) -> Project:
    require(await signed_in(connection), Rank.VIEWER, project_id)
    return tower_of(connection).projects[project_id]


ThisProject = Annotated[Project, Depends(_project)]


def _needs(rank: Rank) -> Callable[[Person, HTTPConnection], Awaitable[Person]]:
    async def check(caller: Caller, connection: HTTPConnection) -> Person:
        path = connection.path_params
        if caller.is_server_admin:
            return caller
        if "project_id" in path or "task_id" not in path:
            require(caller, rank, path["project_id"])
        if "task_id" in path:
            row = await tower_of(connection).database.read(lambda session: task_row(session, path["task_id"]))
            require(caller, rank, row.project_id, row.id)
        return caller

    return check


async def _server_admin(caller: Caller) -> Person:
    if not caller.is_server_admin:
        raise HTTPException(403, "Only a server admin may do this.")
    return caller


async def _server_viewer(caller: Caller) -> Person:
    return caller if caller.everywhere else await _server_admin(caller)


async def _project_adder(caller: Caller) -> Person:
    if not caller.may_add_projects:
        raise HTTPException(403, "You may not add projects. A server admin can add one, or allow you to.")
    return caller


async def _account_owner(caller: Caller) -> Person:
    if caller.scoped:
        raise HTTPException(
            403, "This token's scope does not cover the account. Sign in, or use a full token."
        )
    return caller


# The first four are for routes with a {project_id} or a {task_id}.
Viewer = Annotated[Person, Depends(_needs(Rank.VIEWER))]
Member = Annotated[Person, Depends(_needs(Rank.MEMBER))]
Approver = Annotated[Person, Depends(_needs(Rank.APPROVER))]
ProjectAdmin = Annotated[Person, Depends(_needs(Rank.ADMIN))]
ServerAdmin = Annotated[Person, Depends(_server_admin)]
ServerViewer = Annotated[Person, Depends(_server_viewer)]  # also their scoped token for all projects
ProjectAdder = Annotated[Person, Depends(_project_adder)]
AccountOwner = Annotated[Person, Depends(_account_owner)]  # for a person's own settings and credentials

# For `dependencies=[...]` of what needs no person: it is public, or checks a credential of its own.
CHECKS_FOR_ITSELF = Depends(_checks_for_itself)


def declares_right(dependant: Dependant) -> bool:
    return dependant.call in (_caller, _checks_for_itself) or any(map(declares_right, dependant.dependencies))


async def closed_by_default(connection: HTTPConnection) -> None:
    """The whole app depends on this. A route that declares no right is for server admins alone."""
    known: dict[object, bool] = vars(connection.app).setdefault("declared_rights", {})
    if (endpoint := connection.scope["endpoint"]) not in known:
        routes = (route for route in iter_route_contexts(connection.app.routes) if route.endpoint is endpoint)
        known[endpoint] = all([declares_right(route.dependant) for route in routes] or [False])
    if not known[endpoint]:
        await _server_admin(await signed_in(connection))
