"""Old refs leave the mirror, and the rest is packed."""

import asyncio
import sqlite3
from contextlib import closing

from controltower.git.mirror import Mirror
from controltower.services.housekeeping import KEEP_REFS_SECONDS, tidy_mirror
from controltower.services.tower import Tower, TowerConfig
from tests.support.repos import git, make_repo
from tests.support.scenes import STAND_IN
from tests.support.server import Server

UNPUSHED = (
    """json_set(data, '$.pull_request', json('{"number":1,"url":"u","head":"older","approved_at":0}'))"""
)


def test_only_tasks_long_done_and_wholly_delivered_lose_their_refs(tmp_path):
    with Server(tmp_path, database="sqlite") as server:
        project = server.add_project(make_repo(tmp_path / "repo", {"a": "1"}), roles=STAND_IN)
        old, unpushed, recent = (server.land(server.submit(project, pipeline="solo")) for _ in range(3))
        cancelled = server.act(server.settle(server.submit(project, pipeline="solo")), "cancel")
    with closing(sqlite3.connect(server.data_dir / "controltower.db")) as database, database:
        database.execute(
            "UPDATE task SET state_since = state_since - ? WHERE id != ?", (KEEP_REFS_SECONDS, recent["id"])
        )
        database.execute(f"UPDATE task SET data = {UNPUSHED} WHERE id = ?", (unpushed["id"],))

    async def tidy():
        tower = Tower(
            TowerConfig(
                server.data_dir, server.database_url, tmp_path, "admin", "a", "w", b"secret", server.url
            )
        )
        await tidy_mirror(tower.database, tower.projects[project])
        await tower.close()

    asyncio.run(tidy())

    refs = git(server.data_dir / "mirrors" / f"{project}.git", "for-each-ref")
    assert [task["id"] in refs for task in (old, unpushed, recent, cancelled)] == [False, True, True, True]


def test_packing_outlives_a_kill_and_keeps_what_no_ref_names_yet(tmp_path):
    (mirror := Mirror(tmp_path / "mirror.git")).create("sha1")
    root = mirror.empty_root()
    mirror.git("update-ref", "refs/heads/main", root.commit)
    for number in range(1500):
        (tmp_path / str(number)).write_text(str(number))
    paths = "".join(f"{tmp_path / str(number)}\n" for number in range(1500))
    unnamed = mirror.git("hash-object", "-w", "--stdin-paths", stdin=paths.encode()).text.split()
    for left in ("packed-refs.new", "objects/maintenance.lock"):
        (mirror.path / left).touch()

    mirror.clear_locks()
    mirror.collect_garbage()

    assert mirror.git("count-objects").text.startswith("0 objects")
    assert not (mirror.path / "refs/heads/main").exists()
    assert mirror.git("cat-file", "-p", unnamed[-1]).text == "1499" and mirror.snapshot("main") == root
