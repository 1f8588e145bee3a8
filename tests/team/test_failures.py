"""Workers, the server and the database each fail under running jobs."""

import re
import signal
import threading

import psutil
import pytest

from controltower.demo.provider import ScriptedProvider
from controltower.demo.provider_replies import call, in_turn, submit
from tests.support.postgres import Postgres, query
from tests.support.relay import Relay
from tests.support.repos import git, make_repo
from tests.support.server import DATABASE_URL, eventually
from tests.support.team import Team, is_alive

MOVED = threading.Event()


def two_steps(request):
    return in_turn(
        request,
        call("shell", command="echo first >> first.txt"),
        call("shell", command="cat first.txt > second.txt").when(MOVED),
        submit(summary="Done"),
    )


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    env = {"CONTROLTOWER_WORKER_SILENCE_SECONDS": "3"}
    with (
        ScriptedProvider(two_steps) as provider,
        Postgres() as postgres,
        Team(tmp_path_factory.mktemp("failures"), postgres, env) as team,
    ):
        team.provider, team.postgres = provider, postgres
        team.pair = [team.enter_context(team.worker(name, provider.environment)) for name in ("one", "two")]
        yield team


def busy_worker(team):
    (name,) = [name for name, each in team.workers().items() if each["busy"]]
    return next(worker for worker in team.pair if worker.name == name)


def counted_without_gap_or_repeat(output):
    last = int(re.search(r"ended at (\d+)", output)[1])
    return re.findall(r"^count (\d+)$", output, re.MULTILINE) == [str(n + 1) for n in range(last)]


def test_a_dead_workers_job_continues_elsewhere_from_its_checkpoint(team, tmp_path):
    server, repo = team.server, make_repo(tmp_path / "repo", {"a": "1"})
    task = server.submit(server.add_project(repo), pipeline="solo")
    eventually(lambda: len(team.provider.requests) == 2)
    dead = busy_worker(team)
    its_id, its_processes = team.workers()[dead.name]["id"], psutil.Process(dead.process.pid).children(True)

    dead.stop(signal.SIGKILL)
    MOVED.set()

    assert server.land(task)["round"] == 1
    first, *later = [request.turn for request in team.provider.requests]
    assert first not in later and (repo / "second.txt").read_text() == "first\n"
    assert not any(map(is_alive, its_processes))
    eventually(lambda: its_id not in team.queues(), "its queue to be removed")
    dead.start()


def test_a_paused_worker_that_wakes_up_overwrites_nothing(team, gated):
    server, task = team.server, gated.start()
    paused = busy_worker(team)
    its_id = team.workers()[paused.name]["id"]
    paused.signal(signal.SIGSTOP)
    gated.open()  # its agent finishes meanwhile, so it wakes with a result of its own
    before = server.settle(task, "merge_approval")
    events = server.events(task)
    eventually(lambda: its_id not in team.queues(), "its queue to be removed")

    paused.signal(signal.SIGCONT)
    eventually(lambda: paused.name in team.workers() and its_id in team.queues())
    others = [server.submit(gated.project, pipeline="solo") for _ in team.pair]
    for other in others:
        server.settle(other, "merge_approval")
    assert query(
        team.database_url, f"SELECT 1 FROM job WHERE worker_id = '{its_id}' AND task_id != '{task['id']}'"
    )

    assert server.task(task)["revision"] == before["revision"] and server.events(task) == events
    (winner,) = re.findall(r"ended at \d+ as (\w+)", server.output(task))
    server.land(task)
    assert git(gated.repo, "show", f"main:{task['id']}") == winner


def test_a_job_outlives_a_server_restart_and_resends_what_was_missed(team, gated):
    server, task = team.server, gated.start()
    worker = busy_worker(team)
    server.kill()
    eventually(lambda: worker.health() == (503, f"Not connected to {server.url}."))
    gated.open()

    server.start().land(task)

    assert counted_without_gap_or_repeat(server.output(task))
    worker.ready()


def test_the_server_outlives_a_crash_of_the_database(team, gated):
    server, task = team.server, gated.start()
    team.postgres.stop(signal.SIGQUIT)
    eventually(lambda: server.http.get(f"{server.url}/healthz").status_code == 503)
    restart = threading.Thread(target=team.postgres.start)
    restart.start()
    meanwhile = server.submit(gated.project, pipeline="solo")
    restart.join()
    gated.open()

    for each in (task, meanwhile):
        server.land(each)
    assert counted_without_gap_or_repeat(server.output(task))
    assert server.http.get(f"{server.url}/healthz").status_code == 200


@pytest.mark.parametrize("connections", [0, 1, 2])
def test_a_worker_that_loses_the_database_as_it_starts_ends_with_the_cause(team, connections):
    with Relay(team.postgres.port) as relay:
        relay.connections_left = connections
        with team.worker(f"late{connections}", {DATABASE_URL: relay.instead_of(team.workers_url)}) as worker:
            assert worker.process.wait(60) == 1
            assert "Cannot use the database" in worker.log.read_text().splitlines()[-1]
