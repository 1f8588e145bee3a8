"""A real `controltower serve` process, and a client for it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from tests.support.postgres import chosen_database, shared_postgres

TOKEN = "admin-token-for-tests"
DATABASE_URL = "CONTROLTOWER_DATABASE_URL"
PROGRAM = (sys.executable, "-P", "-m", "controltower")
RESTING = {"backlog", "plan_approval", "merge_approval", "done", "needs_human", "cancelled"}
AGENT_PROGRAMS = ("claude", "codex", "agent", "cursor-agent", "gemini", "opencode")


def clean_environment(home):
    """No key, no configuration and no agent CLI of the person who runs the tests."""
    folders = [str(Path(sys.executable).parent), str(Path(shutil.which("git")).parent), "/usr/bin", "/bin"]
    safe = [f for f in dict.fromkeys(folders) if not any(Path(f, name).exists() for name in AGENT_PROGRAMS)]
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.pathsep.join(safe), "HOME": str(home), "LANG": "C.UTF-8"}


def eventually(look, what="the condition", seconds=60):
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(0.03)
    return seen


class Server:
    def __init__(self, folder, env=None, slots=8, arguments=("serve",), program=None, database=None):
        """`database` is "sqlite" or "postgresql" for a test that is about one. Otherwise the suite's is used."""
        self.folder, self.data_dir, self.log = folder, folder / "data", folder / "server.log"
        self.env = clean_environment(folder / "home")
        self.env |= {"CONTROLTOWER_ADMIN_TOKEN": TOKEN, "CONTROLTOWER_ADMIN_NAME": "admin", **(env or {})}
        if (database or chosen_database("sqlite")) == "postgresql" and DATABASE_URL not in self.env:
            self.env[DATABASE_URL] = shared_postgres().new_database()
        self.database_url = self.env.get(DATABASE_URL) or f"sqlite:///{self.data_dir}/controltower.db"
        self.command = [*(program or PROGRAM), *arguments]
        self.command += ["--data-dir", str(self.data_dir), "--slots", str(slots), "--no-browser"]
        self.port = 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        assert not re.search(r"Traceback|\wWarning: ", self.log.read_text()), self.log.read_text()

    def start(self):
        """Again after `stop` or `kill`, it takes the same port and data."""
        offset = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("a") as log:
            command = [*self.command, "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)

        def link():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"http\S+/login\S+", self.log.read_text()[offset:])

        self.sign_in_link = eventually(link, "the server to start")[0]
        self.port = self.port or int(re.search(r":(\d+)/", self.sign_in_link)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(30)
        self.http.close()

    def kill(self):
        self.stop(signal.SIGKILL)

    def call(self, method, path, body=None, expect=(200, 201), **options):
        answer = self.http.request(method, path, json=body, **options)
        assert answer.status_code in ((expect,) if isinstance(expect, int) else expect), answer.text
        return answer.json()

    def add_project(self, repo, target_branch=None, **settings):
        body = {"name": "Sample", "repo": str(repo), "target_branch": target_branch, "settings": settings}
        return self.call("POST", "/projects", body)["id"]

    def configure(self, project, **settings):
        return self.call("PATCH", f"/projects/{project}", {"settings": settings})

    def submit(self, project, title="Change it", **fields):
        return self.call("POST", f"/projects/{project}/tasks", {"title": title, **fields})

    def task(self, task):
        return self.call("GET", f"/tasks/{task['id']}")

    def act(self, task, action, expect=(200, 201), **body):
        return self.call("POST", f"/tasks/{task['id']}/{action}", body or None, expect)

    def approve(self, task):
        return self.act(task, "approve", revision=task["revision"])

    def until(self, task, test, seconds=60):
        def look():
            now = self.task(task)
            return now if test(now) else None

        return eventually(
            look, lambda: f"a change in {self.task(task)}\n{self.log.read_text()[-3000:]}", seconds
        )

    def settle(self, task, state=None, code=None):
        """Waits until the task needs a person or has ended, and checks which."""
        now = self.until(task, lambda now: now["state"] in RESTING)
        assert state in (None, now["state"]), (now["state"], now["reason"], now["verdict"])
        assert code is None or (now["reason"] and now["reason"]["code"] == code), (
            now["state"],
            now["reason"],
        )
        return now

    def land(self, task):
        return self.settle(self.approve(self.settle(task, "merge_approval")), "done")

    def everything(self, path):
        items, after = [], None
        while True:
            page = self.call("GET", path, params={"after": after} if after else None)
            items += page["items"]
            if not (after := page["next"]):
                return items

    def events(self, task):
        return self.everything(f"/tasks/{task['id']}/events")

    def jobs(self, task, role=None):
        return [job for job in self.everything(f"/tasks/{task['id']}/jobs") if role in (None, job["role"])]

    def output(self, task):
        return "".join(event["text"] for event in self.events(task) if event["type"] == "output")

    def diff(self, task):
        return self.http.get(f"/tasks/{task['id']}/diff").text

    def git_url(self, project):
        return f"http://admin:{TOKEN}@127.0.0.1:{self.port}/git/{project}.git"
