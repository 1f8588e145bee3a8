"""A preview that a person started."""

from tests.support.repos import make_repo
from tests.support.scenes import STAND_IN
from tests.support.server import Server, eventually
from tests.support.team import processes_in


def test_a_preview_that_nobody_uses_is_stopped(tmp_path):
    def serving():
        return [words for words in processes_in(tmp_path) if words[1:3] == ["-m", "http.server"]]

    with Server(tmp_path, {"CONTROLTOWER_PREVIEW_IDLE_SECONDS": "5"}) as server:
        repo = make_repo(tmp_path / "repo", {"index.html": "Hello"})
        project = server.add_project(repo, roles=STAND_IN, preview="python3 -m http.server $PORT")
        task = server.settle(server.submit(project, pipeline="solo"), "merge_approval")
        path = f"/tasks/{task['id']}/preview"

        server.http.post(path).raise_for_status()
        eventually(lambda: server.call("GET", path)["state"] == "serving")
        assert serving()

        eventually(lambda: not serving())
        assert server.call("GET", path)["state"] == "stopped"
