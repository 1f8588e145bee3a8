"""A task's diff file by file, and comments on its lines."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from controltower.protocol.base import Shape, Text
from controltower.rules.comments import Comment
from controltower.services.commenting import NewComment, Wording
from controltower.services.diff_page import FilePage, Part
from controltower.services.diffs import Changes, SpanName
from controltower.services.queries import slice_of
from controltower.services.views import Page
from controltower.web.api.paging import After, Limit
from controltower.web.dependencies import Member, Services, Viewer
from controltower.web.git_access import chunks_then_close

router = APIRouter(prefix="/tasks/{task_id}", tags=["review"])

_DIFF_HEADERS = {"X-Revision": {"description": "The commit that is shown", "schema": {"type": "string"}}}


class Look(Shape):
    commit: Text


async def _part(
    start: Annotated[int, Query(ge=0)] = 0,
    stop: Annotated[int | None, Query(ge=1)] = None,
    anyway: bool = False,
) -> Part:
    return Part(start, stop, anyway)


WantedPart = Annotated[Part, Depends(_part)]


@router.get("/diff", response_class=PlainTextResponse, responses={200: {"headers": _DIFF_HEADERS}})
async def get_diff(
    task_id: str,
    tower: Services,
    caller: Viewer,
    path: Annotated[tuple[Text, ...], Query(max_length=100, description="Only these files or folders")] = (),
) -> Response:
    """Read the task's own change as a patch. It is empty until there is one."""
    commit, file = await tower.diffs.patch(task_id, caller.name, path)
    return StreamingResponse(
        chunks_then_close(file), media_type="text/plain", headers={"x-revision": commit} if commit else None
    )


@router.get("/changes")
async def get_changes(
    task_id: str, tower: Services, caller: Viewer, since_last_look: bool = False
) -> Changes:
    """The files that the task changes, or that it has changed since your last look."""
    return await tower.diffs.changes(task_id, caller.name, since_last_look)


@router.get("/changes/file")
async def get_changed_file(
    task_id: str, span: SpanName, path: Text, part: WantedPart, tower: Services, caller: Viewer
) -> FilePage:
    """Up to a thousand lines of one file's diff, with its findings and comments."""
    return await tower.diffs.page(task_id, caller.name, span, path, part)


@router.post("/looks", status_code=204)
async def note_look(task_id: str, look: Look, tower: Services, caller: Viewer) -> None:
    """Records that you have seen the task's present commit."""
    await tower.diffs.note_look(task_id, caller.name, look.commit)


@router.get("/comments")
async def list_comments(
    task_id: str, tower: Services, caller: Viewer, after: After = None, limit: Limit = 200
) -> Page[Comment]:
    """The line comments that were sent, and your pending ones."""
    return slice_of(await tower.commenting.visible(task_id, caller.name), after, limit)


@router.post("/comments", status_code=201)
async def add_comment(task_id: str, new: NewComment, tower: Services, caller: Member) -> Comment:
    """Comments on a line. It goes to the implementer when you next request changes."""
    return await tower.commenting.add(task_id, caller.name, new)


@router.patch("/comments/{comment_id}")
async def edit_comment(
    task_id: str, comment_id: str, wording: Wording, tower: Services, caller: Member
) -> Comment:
    """Rewords a pending comment of yours."""
    return await tower.commenting.reword(task_id, caller.name, comment_id, wording.text)


@router.delete("/comments/{comment_id}", status_code=204)
async def delete_comment(task_id: str, comment_id: str, tower: Services, caller: Member) -> None:
    """Withdraws a pending comment of yours."""
    await tower.commenting.withdraw(task_id, caller.name, comment_id)
