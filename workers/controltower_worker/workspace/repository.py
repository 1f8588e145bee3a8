"""Where a project's commits are kept on this worker, and how they travel. Calls block."""

import ipaddress
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from controltower.git.command import GitError, as_variables, git
from controltower.protocol.brief import Repository
from controltower_worker.workspace.files import remove

MAX_PACKS = 50


class FetchFailed(GitError):
    """The server did not deliver, as when it is restarting."""


@dataclass(frozen=True)
class Server:
    url: str
    token: str

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def ensure_bare(store: Path, like_commit: str) -> None:
    if not (store / "objects").is_dir():
        remove(store)
        hashing = "sha256" if len(like_commit) == 64 else "sha1"
        git("init", "--quiet", "--bare", "--template=", f"--object-format={hashing}", str(store))


def missing_commits(store: Path, commits: Iterable[str]) -> list[str]:
    wanted = "".join(f"{commit}\n" for commit in commits).encode()
    lines = git("cat-file", "--batch-check", git_dir=store, stdin=wanted).text.splitlines()
    return [line.split()[0] for line in lines if line.endswith(" missing")]


# A pack arrives whole or not at all, so a commit that is present has its files too.
FETCH = ("-c", "fetch.unpackLimit=1", "fetch", "--quiet", "--no-write-fetch-head", "--update-shallow")


class ProjectRepository:
    """The server's mirror if this worker shares its disk, and otherwise a copy of what jobs needed."""

    def __init__(self, source: Repository, folder: Path, server: Server) -> None:
        self.origin = source.origin
        self.confined = source.confined
        self.folder = folder
        self.server = server
        self.url = None if source.mirror else f"{server.url.rstrip('/')}/git/{source.project_id}.git"
        self.store = Path(source.mirror) if source.mirror else folder / "repository.git"
        self.fetching = threading.RLock()

    def obtain(self, commits: list[str]) -> None:
        if self.url is None:
            return
        with self.fetching:
            ensure_bare(self.store, commits[0])
            if missing := missing_commits(self.store, dict.fromkeys(commits)):
                for stale in self.store.glob("refs/fetched/*.lock"):
                    stale.unlink()
                # The refs tell the next fetch what is here already.
                specs = [f"+{commit}:refs/fetched/{place}" for place, commit in enumerate(missing)]
                env = self._signed_in(self.server.token)
                try:
                    git(*FETCH, "--no-tags", self.url, *specs, git_dir=self.store, env=env)
                except GitError as error:
                    raise FetchFailed(str(error)) from None

    def publish(self, commit: str, ref: str, attempt_token: str) -> None:
        if self.url is None:
            git("update-ref", ref, commit, git_dir=self.store)
        else:
            env = self._signed_in(attempt_token)
            git("push", "--quiet", self.url, f"+{commit}:{ref}", git_dir=self.store, env=env)

    def compact(self) -> None:
        """Each fetch adds a pack, and git slows down with many. The server looks after its own mirror."""
        if self.url and len(list(self.store.glob("objects/pack/*.pack"))) > MAX_PACKS:
            with self.fetching:
                git("repack", "--quiet", "-a", "-d", "--keep-unreachable", git_dir=self.store)

    def _signed_in(self, token: str) -> dict[str, str]:
        settings = {"http.extraHeader": f"Authorization: Bearer {token}", "http.followRedirects": "false"}
        if self.server.is_loopback:
            settings["http.proxy"] = ""
        return as_variables(list(settings.items()))
