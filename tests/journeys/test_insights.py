"""The figures add up over several tasks, and over each project alone."""

from tests.support.repos import make_repo
from tests.support.scenes import acts


def test_insights_count_landings_first_rounds_and_overruled_verdicts(server, project_with, tmp_path):
    project, other = project_with(), project_with(make_repo(tmp_path / "other", {"app.txt": "one\n"}))

    def submit(name, to=project, then=""):
        body = acts(implementer=f"write({name!r}, 'x' + str(time.time())); {then}")
        return server.submit(to, pipeline="quick", body=body)

    server.land(submit("first"))
    server.land(submit("second"))
    server.land(submit("elsewhere", other))
    server.land(server.act(server.settle(submit("sent back")), "request-changes", message="More."))
    server.act(server.settle(submit("dropped"), "merge_approval"), "cancel")
    server.settle(submit("red", then="write('broken', 'x')"), "needs_human")

    insights = server.call("GET", f"/projects/{project}/insights")
    total = insights["total"]
    expected = {"landed": 3, "first_rounds": 5, "first_round_passes": 4, "upheld": 3, "overruled": 2}
    assert {name: total[name] for name in expected} == expected
    assert total["agent_seconds"] > 0 and total["people_seconds"] > 0
    assert sum(bar["landed"] for bar in insights["bars"]) == 3
