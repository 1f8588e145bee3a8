"""The parts of the message that tells an agent its assignment. An empty part is left out."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from pydantic import BaseModel

from controltower.protocol.brief import Assignment, Workspace
from controltower.protocol.checks import CheckReport, CheckResult
from controltower.protocol.roles import JUDGES, Role

LISTED_FILES = 300
LISTED_TESTS = 40


def data(name: str, text: str) -> str:
    """Delimits text, unaltered, with a tag that the text cannot close."""
    tag = "data"
    if "</data" in text.lower():
        tag += "-" + sha256(text.encode(errors="replace")).hexdigest()[:16]
    return f'<{tag} name="{name}">\n{text}\n</{tag}>'


def section(lead: str, name: str, text: str) -> str:
    return f"{lead}\n{data(name, text)}" if text else ""


def json_lines(shapes: Iterable[BaseModel]) -> str:
    return "\n".join(shape.model_dump_json(exclude_none=True) for shape in shapes)


def listing(names: list[str], limit: int) -> str:
    more = [f"[and {len(names) - limit} more]"] if len(names) > limit else []
    return "\n".join(names[:limit] + more)


def request_sections(role: Role, assignment: Assignment) -> Iterator[str]:
    yield f"# Assignment\nRole: {role}. Round: {assignment.round}. Task: {assignment.task.id}."
    yield section("The request:", "title", assignment.task.title)
    yield data("body", assignment.task.body) if assignment.task.body else ""
    if assignment.images:
        yield f"Images that came with the request: {len(assignment.images)}."
    if plan := assignment.plan:
        lead = {Role.PLANNER: "The plan to revise:", Role.PLAN_REVIEWER: "The plan to judge:"}
        repeated = {"criteria"} if plan.criteria == assignment.criteria else set()
        text = plan.model_dump_json(exclude_defaults=True, exclude=repeated)
        yield section(lead.get(role, "The approved plan:"), "plan", text)
    if assignment.step:
        yield section("The step that is yours:", "step", json_lines([assignment.step]))
    lead_in = "Answer each of these criteria, by id:" if role in JUDGES else "The work is judged by:"
    yield section(lead_in, "criteria", json_lines(assignment.criteria))


def history_sections(assignment: Assignment) -> Iterator[str]:
    yield section("Earlier work, as its authors put it:", "summaries", "\n\n".join(assignment.summaries))
    yield section("Findings that are still open:", "findings", json_lines(assignment.findings))
    for feedback in assignment.feedback:
        yield section("Feedback, from a person or from failed checks:", "feedback", feedback)
    yield section(
        "These files hold merge conflicts. Resolve them so that what both sides meant still holds: never "
        "keep one side wholesale. Remove every marker, look for clashes that git could not see, such as a "
        "renamed function, and run the checks.",
        "conflicts",
        "\n".join(assignment.conflicts),
    )
    yield section("What the other side of the conflict meant:", "other_side", assignment.other_side)


def change_sections(assignment: Assignment, workspace: Workspace) -> Iterator[str]:
    yield section("Files changed so far:", "changed_files", listing(assignment.changed_files, LISTED_FILES))
    yield section(f"The change (`git diff {workspace.base} {workspace.start}`):", "diff", assignment.diff)
    yield section(
        "A conflict repair undid these changes of the target branch (-: dropped, +: brought back). Unless "
        "the request calls for that, or their purpose survives elsewhere, work was lost: a high finding.",
        "lost",
        assignment.lost,
    )
    if assignment.checks:
        yield section("The worker ran the checks on this commit:", "checks", _results(assignment.checks))
    if assignment.baseline:
        yield section(
            "These checks were already red before this task, so it did not cause these failures:",
            "baseline",
            _results(CheckReport(results=assignment.baseline.failures)),
        )


def project_sections(
    role: Role, assignment: Assignment, workspace: Workspace, setup_problem: str | None
) -> Iterator[str]:
    commands = workspace.commands
    yield section(
        "The project's commands (`setup` installs dependencies, `checks` must exit 0, `preview` serves the "
        "app on $PORT):",
        "commands",
        commands.model_dump_json(exclude_defaults=True) if any(dict(commands).values()) else "",
    )
    if not commands.checks:
        yield "The project has no checks configured."
    if isinstance(workspace.network, list) and workspace.network:
        yield f"Commands can reach only these hosts: {', '.join(workspace.network)}."
    elif not workspace.network:
        yield "Only `setup` may use the network. A server that you start should listen on $PORT."
    yield section("`setup` failed on this commit:", "setup_problem", setup_problem or "")
    if assignment.blank_repository:
        yield "The repository is empty: this is a new app."
        if role is Role.PLANNER:
            yield (
                "Choose a plain, common stack unless the request names one, and propose `commands`: `setup` "
                "to install dependencies into the worktree, `checks`, and for a web app a `preview` that "
                "serves on $PORT. They must work once the first step is done."
            )
    if role in (Role.PLANNER, Role.PLAN_REVIEWER, Role.TESTER):
        yield "The tester can run commands and send HTTP requests to the app. " + (
            "It also has a real browser, which reaches only the `preview`."
            if assignment.tester_has_browser
            else "It has no browser, so a criterion that needs one is left for a person to try."
        )


def _results(report: CheckReport) -> str:
    return "\n".join(map(_result, report.results))


def _result(result: CheckResult) -> str:
    details = [] if result.green else [listing(result.failed_tests, LISTED_TESTS), result.output]
    return "\n".join(filter(None, [f"{result.status}: {result.command}", *details]))


def conversation_sections(assignment: Assignment) -> Iterator[str]:
    if talk := assignment.conversation:
        yield section("Tasks that are already on the board:", "board", "\n".join(talk.board))
        for exchange in talk.exchanges:
            yield section("The person said:", "message", exchange.message)
            yield section(
                "You answered:", "answer", "\n".join([exchange.answer or "", *exchange.sources]).strip()
            )
        yield section("The present list of proposed tasks:", "tasks", json_lines(talk.proposal))
        yield "What you propose now will start at once, so ask only if you must." if talk.builds else ""


def from_person(text: str) -> str:
    return f"A person says:\n{data('message', text)}"
