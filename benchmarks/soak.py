"""Half an hour of tasks that are planned, checked, reviewed and landed, to see whether anything piles up."""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil
from websockets.sync.client import connect

from benchmarks.harness import Figure, memory_of, repository, running_server
from controltower.demo.provider import ScriptedProvider
from controltower.demo.provider_replies import Reply, approve, call, in_turn, say, submit
from controltower.demo.provider_request import Request
from tests.support.server import TOKEN, Server

MINUTES, AT_ONCE, SAMPLES = float(os.environ.get("CONTROLTOWER_SOAK_MINUTES", 30)), 6, 60


def _script(request: Request) -> Reply:
    if request.role == "planner":
        return submit(summary="Do it.", criteria=[{"id": "C1", "text": "It works."}]).over(1)
    if request.role != "implementer":
        return approve(request).over(1)
    command = f"seq 200; date +%N > {request.title}.txt; setsid sleep 3000 >/dev/null 2>&1 &"
    return in_turn(
        request, (say("Working.\n" * 20) + call("shell", command=command)).over(2), submit(summary="Done.")
    )


def _sample(server: Server) -> dict[str, float]:
    process = psutil.Process(server.process.pid)

    def megabytes(folder: str) -> float:
        said = subprocess.run(["du", "-sk", server.data_dir / folder], capture_output=True, text=True).stdout
        return int(said.split()[0]) / 1000

    return {
        "memory, MB": memory_of(process.pid) / 1e6,
        "open files": process.num_fds(),
        "threads": process.num_threads(),
        "processes": len(process.children(recursive=True)),
        "worktrees, MB": megabytes("worker"),
        "mirror, MB": megabytes("mirrors"),
        "database, MB": sum(file.stat().st_size for file in server.data_dir.glob("*.db*")) / 1e6,
        "whole data folder, MB": megabytes("."),
    }


def run() -> Iterator[Figure]:
    over, samples = threading.Event(), []
    with (
        ScriptedProvider(_script, record=False) as provider,
        running_server(env=provider.environment) as server,
    ):
        project = server.add_project(
            repository(server.folder / "repo", 200),
            checks=["true"],
            approve_plan=False,
            approve_merge=False,
            max_parallel=AT_ONCE,
            daily_budget_usd=1e6,
        )

        def submit_tasks(lane: int) -> int:
            landed = 0
            while not over.is_set():
                task = server.submit(project, f"lane{lane}")
                assert (
                    server.call("GET", f"/tasks/{task['id']}/wait?timeout=50&until=done")["state"] == "done"
                )
                server.http.get(f"{server.url}/tasks/{task['id']}").raise_for_status()
                landed += 1
            return landed

        def watch() -> None:
            while not over.is_set():
                with connect(
                    f"ws://127.0.0.1:{server.port}/projects/{project}/live",
                    additional_headers={"Authorization": f"Bearer {TOKEN}"},
                    proxy=None,
                ) as board:
                    for _ in range(200):
                        over.is_set() or board.recv(30)

        with ThreadPoolExecutor(AT_ONCE + 1) as pool:
            watcher, lanes = pool.submit(watch), [pool.submit(submit_tasks, lane) for lane in range(AT_ONCE)]
            for _ in range(SAMPLES):
                time.sleep(MINUTES * 60 / SAMPLES)
                samples.append(_sample(server))
            over.set()
            watcher.result()
            landed = sum(lane.result() for lane in lanes)
    yield Figure(f"Tasks landed in {MINUTES:g} minutes", landed, "tasks")
    for name in samples[0]:
        sixths = [
            statistics.median(each[name] for each in samples[start : start + SAMPLES // 6])
            for start in range(0, SAMPLES, SAMPLES // 6)
        ]
        yield Figure(
            f"  {name}, at the end",
            sixths[-1],
            "",
            note="by sixths: " + ", ".join(f"{value:,.0f}" for value in sixths),
        )
