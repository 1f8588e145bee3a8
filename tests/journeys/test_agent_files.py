"""Agent files, budgets and rate limits through the real server and SDK."""

import threading
import time

from controltower.demo.provider_replies import approve, call, in_turn, rate_limited, say, submit
from tests.support.repos import commit
from tests.support.scenes import acts
from tests.support.server import eventually

WRITE, DONE = call("write", path="new.txt", content="x"), submit(summary="Done")


def agent(name, body, **fields):
    front = "".join(f"{key}: {value}\n" for key, value in fields.items())
    return {
        f".claude/agents/{name}.md": f"---\nname: {name}\ndescription: Use when: always\n{front}---\n{body}\n"
    }


def asked(server, title, role):
    return [request for request in server.provider.requests if (request.title, request.role) == (title, role)]


def test_files_written_for_another_harness_carry_a_task_to_landing(directed, repo):
    files = agent("planner", "Save the plan under .claude/plans.", tools="Read, Write", model="sonnet")
    files |= agent("generator", "Run git commit when done.", tools="Write, Bash")
    files |= agent("evaluator", "Answer in Markdown.", tools="Read") | agent("security", "Look for holes.")
    commit(
        repo,
        files
        | {
            ".claude/agents/broken.md": "---\nname: [\n",
            ".controltower/rules/reviewer.md": "Reviewers alone.",
        },
    )
    plan = submit(summary="Add it.", criteria=[{"id": "C1", "text": "It exists."}])
    directed.scripts["Foreign", "planner"] = lambda r: in_turn(
        r, call("write", path=".claude/plans/p.md", content="p"), plan
    )
    directed.scripts["Foreign", "implementer"] = lambda r: in_turn(
        r, WRITE + call("shell", command="git commit -am x"), DONE
    )
    directed.scripts["Foreign", "reviewer"] = lambda r: in_turn(r, say("# Review\nFine."), approve(r))
    project = directed.add_project(repo, approve_plan=False, extra_reviewers=["security"])

    task = directed.land(directed.submit(project, "Foreign"))

    assert (repo / "new.txt").exists() and not (repo / ".claude/plans").exists()
    assert set(task["verdict"]["summaries"]) == {"reviewer", "reviewer:security", "tester"}
    planner, implementer = (asked(directed, "Foreign", role)[0] for role in ("planner", "implementer"))
    assert "sonnet" in planner.model and set(planner.tools) == {"read", "ask", "submit"}
    assert "Reviewers alone." not in implementer.system and all(
        "Reviewers alone." in r.system for r in asked(directed, "Foreign", "reviewer")
    )
    assert "broken.md" in directed.call("GET", f"/projects/{project}/agents")["problems"][0]


def test_an_agent_remembers_between_tasks_until_a_person_makes_it_forget(directed, repo):
    commit(repo, agent("implementer", "Work.", memory="project"))
    project = directed.add_project(repo)

    def run(title, *replies):
        directed.scripts[title, "implementer"] = lambda request: in_turn(request, *replies, DONE)
        directed.settle(directed.submit(project, title, pipeline="solo"))
        return asked(directed, title, "implementer")[0].system

    assert "use tabs" not in run("Learns", call("remember", note="They use tabs."))
    assert "use tabs" in run("Knows")
    (note,) = directed.everything(f"/projects/{project}/notes")
    directed.http.delete(f"/projects/{project}/notes/{note['id']}").raise_for_status()
    assert "use tabs" not in run("Has forgotten")


def test_subagents_take_turns_when_the_budget_could_not_pay_for_them_all(directed, repo):
    six = sum(
        (call("subagent", kind="general-purpose", prompt=f"Part {n}") for n in range(5)),
        call("subagent", kind="general-purpose", prompt="Part"),
    )
    directed.scripts["Many", "implementer"] = lambda request: in_turn(request, six, WRITE, DONE)
    directed.scripts["", "general-purpose subagent"] = lambda request: (
        say("Found.").using(output_tokens=50_000).after(0.1)
    )

    task = directed.submit(directed.add_project(repo), "Many", pipeline="solo", budget_usd=0.7)

    assert 0.7 <= directed.settle(task, code="budget")["cost_usd"] <= 0.7 + 0.52
    assert len(asked(directed, "", "general-purpose subagent")) == 2
    directed.call("PATCH", f"/tasks/{task['id']}", {"budget_usd": 50})
    directed.until(task, lambda now: now["state"] == "merge_approval")
    assert len(asked(directed, "", "general-purpose subagent")) == 6


def test_a_rate_limit_is_shown_on_the_card_and_uses_no_round(directed, repo):
    lifted = threading.Event()
    directed.scripts["Limited", "implementer"] = lambda r: (
        in_turn(r, WRITE, DONE) if lifted.is_set() else rate_limited(1)
    )
    task = directed.submit(directed.add_project(repo), "Limited", pipeline="solo")

    directed.until(task, lambda now: any("Trying again" in job["activity"] for job in now["jobs"]))
    lifted.set()

    assert directed.settle(task, "merge_approval")["round"] == 1


def test_a_quota_notice_pauses_the_backend_and_work_resumes_by_itself(server, project):
    until = int(time.time()) + 4
    body = acts(
        implementer=f"if time.time() < {until}: print('Claude AI usage limit reached|{until}'); sys.exit(0)\nwrite('a', 'b')"
    )
    task = server.submit(project, pipeline="solo", body=body)

    assert "until" in eventually(
        lambda: (waiting := server.task(task)["waiting"] or "") and "limit" in waiting and waiting
    )
    assert server.settle(task, "merge_approval")["round"] == 1


def test_plan_mode_keeps_any_backends_worktree_read_only(server, project, repo):
    commit(repo, agent("implementer", "Only look.", permissionMode="plan"))
    body = acts(implementer="subprocess.run('echo x > new.txt', shell=True)")
    server.settle(server.submit(project, pipeline="solo", body=body), code="no_change")
