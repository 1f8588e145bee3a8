"""The buttons and forms that change a task."""

from fastapi import APIRouter, Request, Response

from controltower.rules.lifecycle.actions import Action
from controltower.rules.rights import Person, rank_for
from controltower.rules.task import Invalid, Refused
from controltower.services.decisions import TaskEdit
from controltower.services.errors import NotFound
from controltower.services.tower import Tower
from controltower.services.visit import require
from controltower.web.api.tasks import EditedPlan, Message, OptionalMessage, Rounds, Waiver
from controltower.web.dependencies import Approver, Caller, Member, Services
from controltower.web.pages.forms import Posted, accepted, lines_of, names_in
from controltower.web.pages.rendering import redirect, render

router = APIRouter()


async def _require_right(tower: Tower, caller: Person, action: str, task_id: str) -> None:
    require(caller, rank_for(action), (await tower.queries.task(task_id)).project_id, task_id)


@router.post("/tasks/{task_id}/act")
async def act(request: Request, task_id: str, fields: Posted, tower: Services, caller: Member) -> Response:
    decisions, by, action = tower.decisions, caller.name, fields["do"]
    await _require_right(tower, caller, action, task_id)
    if (
        action == Action.RETRY
        and fields["message"].strip()
        and Action.ANSWER in (await tower.queries.task(task_id)).actions
    ):
        action = Action.ANSWER  # it carries on just the same, and the words go along
    plain = {
        "start": decisions.start,
        "cancel": decisions.cancel,
        "reverify": decisions.reverify,
        "update-branch": decisions.update_branch,
    }
    worded = {
        "answer": decisions.answer,
        "message": decisions.message,
    }
    if action in plain:
        await plain[action](task_id, by)
    elif action in worded:
        await worded[action](task_id, by, Message(message=fields["message"]).message)
    elif action == Action.REQUEST_CHANGES:
        await decisions.request_changes(task_id, by, OptionalMessage(**fields.filled("message")).message)
    elif action == Action.APPROVE:
        await decisions.approve(task_id, by, fields["revision"])
    elif action == Action.RETRY:
        await decisions.retry(task_id, by, Rounds(**fields.filled("rounds")).rounds)
    elif action == Action.REPLAN:
        await decisions.replan(task_id, by, OptionalMessage(**fields.filled("message")).message)
    elif action == Action.WAIVE:
        waiver = Waiver(**fields.filled("revision", "kind", "reason"), id=fields["waived"])
        await decisions.waive(task_id, by, waiver.revision, waiver.kind, waiver.id, waiver.reason)
    elif action == Action.REVERT:
        return redirect(request, f"/tasks/{(await tower.submissions.revert(task_id, by)).id}")
    elif action == "budget":
        await decisions.edit(task_id, by, TaskEdit(**fields.filled("budget_usd")))
    elif action == "move":
        await tower.board.move(task_id, by, fields["onto"] or None)
    else:
        raise Invalid("The form names no action that a task can take.")
    return accepted(request, f"/tasks/{task_id}")


@router.post("/approvals")
async def approve_several(request: Request, fields: Posted, tower: Services, caller: Caller) -> Response:
    """Each of `chosen` is TASK:REVISION. One refusal does not hold back the others."""
    chosen, refusals = fields.all("chosen"), []
    for each in chosen:
        task_id, _, revision = each.partition(":")
        try:
            await _require_right(tower, caller, Action.APPROVE, task_id)
            await tower.decisions.approve(task_id, caller.name, revision)
        except (Refused, NotFound) as refusal:
            refusals.append(f"{task_id}: {refusal}")
    if refusals:
        raise Refused(f"Approved {len(chosen) - len(refusals)} of {len(chosen)}. {' '.join(refusals)}")
    return accepted(request, "/inbox")


@router.get("/tasks/{task_id}/edit")
async def edit_page(request: Request, task_id: str, tower: Services, _caller: Member) -> Response:
    task = await tower.queries.task(task_id)
    return render(request, "task/edit.html", task=task, project=tower.projects[task.project_id].row)


@router.post("/tasks/{task_id}/edit")
async def edit(request: Request, task_id: str, fields: Posted, tower: Services, caller: Member) -> Response:
    task = await tower.queries.task(task_id)
    wording = {name: fields[name] for name in ("title", "body") if name in fields}
    given = TaskEdit.model_validate(
        wording | fields.filled("priority", "budget_usd") | {"models": fields.models()}
    )
    # An untouched budget must go on following the project's.
    if changes := {name: value for name, value in given if value not in (None, getattr(task, name))}:
        await tower.decisions.edit(task_id, caller.name, TaskEdit(**changes))
    return redirect(request, f"/tasks/{task_id}")


@router.get("/tasks/{task_id}/plan")
async def plan_page(request: Request, task_id: str, tower: Services, _caller: Approver) -> Response:
    task = await tower.queries.task(task_id)
    if Action.EDIT_PLAN not in task.actions:
        return redirect(request, f"/tasks/{task_id}")
    return render(request, "task/plan_editor.html", task=task, project=tower.projects[task.project_id].row)


@router.post("/tasks/{task_id}/plan")
async def edit_plan(
    request: Request, task_id: str, fields: Posted, tower: Services, caller: Approver
) -> Response:
    steps = fields.rows("step", "id", "title", "detail", "depends_on", "files", "difficulty")
    for step in steps:
        step["depends_on"] = names_in(step["depends_on"])
        step["files"] = lines_of(step["files"])
    commands = fields.filled("setup", "preview") | {"checks": fields.lines("checks")}
    plan = {
        "summary": fields["summary"],
        "risks": fields.lines("risks"),
        "criteria": fields.rows("criterion", "id", "text", "judge"),
        "steps": steps,
        "commands": commands if any(commands.values()) else None,
    }
    edited = EditedPlan.model_validate({"plan": plan, "revision": fields["revision"]})
    await tower.decisions.edit_plan(task_id, caller.name, edited.plan, edited.revision)
    return redirect(request, f"/tasks/{task_id}")
