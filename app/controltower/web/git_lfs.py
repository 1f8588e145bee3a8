"""Git LFS objects, for workers on other machines and for people's git-lfs."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal
from weakref import WeakValueDictionary

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, Field, StringConstraints

from controltower.git.command import GitError
from controltower.git.large_files import add_object, git_dir_of, object_path
from controltower.git.mirror import TARGET_REF
from controltower.services.background import log
from controltower.services.project import Project
from controltower.web.dependencies import public_address, tower_of
from controltower.web.git_access import (
    MAX_PUSH_BYTES,
    MAX_QUESTION_BYTES,
    chunks_then_close,
    client_of,
    spool,
)

router = APIRouter()

Oid = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

_downloading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class _Pointer(BaseModel):
    oid: Oid
    size: int


class _Batch(BaseModel):
    operation: Literal["download", "upload"]
    objects: list[_Pointer] = Field(max_length=1000)


@router.get("/lfs/objects/{oid}")
async def download(project_id: str, oid: Oid, request: Request) -> Response:
    client_of(request, project_id, writes=False)
    project = tower_of(request).projects[project_id]
    if not (path := object_path(project.mirror.path, oid)).is_file():
        async with _downloading.setdefault(project_id, asyncio.Lock()):
            path = await asyncio.to_thread(_from_source, project, oid)
    if not path.is_file():
        raise HTTPException(404, "Neither the server nor the project's repository has this LFS object.")
    return FileResponse(path, media_type="application/octet-stream")


def _from_source(project: Project, oid: str) -> Path:
    """Only the server has the credentials of the project's repository, or can see its folder."""
    source, stored = project.source, object_path(project.mirror.path, oid)
    if source.path:
        return object_path(git_dir_of(source.path), oid)
    if not stored.is_file():
        remote = ("-c", f"remote.origin.url={source.location}", "-c", "lfs.fetchexclude=")
        try:
            source.git(*remote, "lfs", "fetch", "origin", TARGET_REF, git_dir=project.mirror.path)
        except GitError as error:
            log.warning("Could not fetch the LFS objects of %s: %s", source.shown, error)
    return stored


@router.put("/lfs/objects/{oid}")
async def upload(project_id: str, oid: Oid, request: Request) -> None:
    client_of(request, project_id, writes=True)
    mirror = tower_of(request).projects[project_id].mirror
    with tempfile.TemporaryFile(dir=mirror.path) as body:
        await spool(request, body, MAX_PUSH_BYTES)
        try:
            await asyncio.to_thread(add_object, mirror.path, chunks_then_close(body), oid)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None


@router.post("/info/lfs/objects/batch")
async def batch(project_id: str, request: Request) -> Response:
    client_of(request, project_id, writes=False)
    with tempfile.TemporaryFile() as body:
        await spool(request, body, MAX_QUESTION_BYTES)
        asked = _Batch.model_validate_json(body.read())
    client_of(request, project_id, writes=asked.operation == "upload")
    mirror = tower_of(request).projects[project_id].mirror

    def answer(pointer: _Pointer) -> dict[str, Any]:
        if asked.operation == "upload" and object_path(mirror.path, pointer.oid).is_file():
            return pointer.model_dump()
        href = public_address(request, f"/git/{project_id}.git/lfs/objects/{pointer.oid}")
        action = {"href": href, "header": {"Authorization": request.headers["authorization"]}}
        return pointer.model_dump() | {"authenticated": True, "actions": {asked.operation: action}}

    return JSONResponse(
        {"objects": list(map(answer, asked.objects))}, media_type="application/vnd.git-lfs+json"
    )
