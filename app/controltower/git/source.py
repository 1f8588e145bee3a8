"""Reading the user's repository, at a path or a URL."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from controltower.git.command import GitError, Output, as_variables, git, reach
from controltower.git.mirror import Mirror
from controltower.protocol.masking import Masker

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[^/:]+:", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)(?:(?<=http://)|(?<=https://))[^/\s]*@|(?<=://)[^/\s:@]*:[^/\s]*@")
_WEB_URL = re.compile(r"(https?://)(?:([^/]*)@)?([^/@]*)(.*)", re.IGNORECASE | re.DOTALL)
_LOOK_SECONDS = 30
_HELPER = '!f() { printf "password=%s\\n" "$CONTROLTOWER_GIT_PASSWORD"; }; f'


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def is_web_url(typed: str) -> bool:
    return bool(_WEB_URL.fullmatch(typed.strip()))


@dataclass(frozen=True)
class Source:
    location: str  # never holds credentials
    login: tuple[str, str] | None = field(default=None, repr=False)  # user and password, for http(s)
    confined: bool = False

    @classmethod
    def parse(cls, typed: str, confined: bool = False) -> "Source":
        typed = typed.strip()
        if typed.startswith("-"):
            raise GitError("A repository's path or URL cannot start with a dash.")
        if web := _WEB_URL.fullmatch(typed):
            scheme, given, host, rest = web.groups()
            user, _, password = map(unquote, (given or "").partition(":"))
            if re.search(r"[\0-\x1f]", user + password + host + rest):
                raise GitError("A repository's URL cannot hold a line break or a control character.")
            if not re.fullmatch(r"(\[[^]]+\]|[^:?#]+)(:[0-9]*)?", host):
                raise GitError("That URL is not valid. In a password, write / as %2F, ? as %3F and # as %23.")
            return cls(f"{scheme.lower()}{host}{rest}", (user, password) if given else None, confined)
        if without_credentials(typed) != typed:
            raise GitError("Only an http or https URL can hold a password. For SSH, use a key.")
        if _URL.match(typed):
            return cls(typed)
        path = Path(typed).expanduser().resolve()
        return cls(str(path.parent if path.name == ".git" else path))

    @property
    def path(self) -> Path | None:
        return Path(self.location) if self.location.startswith("/") else None

    @property
    def shown(self) -> str:
        return without_credentials(self.location)

    def _signing_in(self) -> dict[str, str]:
        """Variables that make git offer the login to this host alone."""
        if not (self.login and (web := _WEB_URL.fullmatch(self.location))):
            return {}
        (user, password), section = self.login, f"credential.{web[1]}{web[3]}"
        # The empty helper keeps the machine's own from storing the password. A lone user name may need them.
        helpers = ["", _HELPER] if password else [_HELPER]
        settings = [(f"{section}.username", user), *((f"{section}.helper", each) for each in helpers)]
        return as_variables(settings) | {"CONTROLTOWER_GIT_PASSWORD": password}

    def git(self, *arguments: str, **options: Any) -> Output:
        """With the user's own configuration, and no password in any error."""
        env = self._signing_in() | options.pop("env", {})
        try:
            return git(*arguments, **reach(self.confined, env), **options)
        except GitError as error:
            secret = [self.login[1] or self.login[0]] if self.login else []
            raise GitError(Masker(secret).mask(without_credentials(str(error)))) from None

    def _list(self, *patterns: str) -> dict[str, str]:
        lines = self.git("ls-remote", "--symref", self.location, *patterns, timeout=_LOOK_SECONDS).text
        pairs = [line.split("\t") for line in lines.splitlines()]
        return {name: value for value, name in reversed(pairs)}  # a symref's line comes first, and wins

    def probe(self, branch: str | None) -> tuple[str, str]:
        """The target branch and the object format. Raises GitError with the cause and the cure."""
        if self.path:
            self._require_repository(self.path)
        try:
            refs = self._list("HEAD", "refs/heads/*")
        except GitError as error:
            asks = re.search("could not read|Authentication failed|Permission denied", str(error))
            cure = (
                " It wants a password: use an SSH key, a credential helper or a token in the URL."
                if asks
                else ""
            )
            raise GitError(f"Cannot read {self.shown}.{cure} git said: {error}") from None
        head = refs.pop("HEAD", "").removeprefix("ref: ")
        branches = {ref.removeprefix("refs/heads/"): commit for ref, commit in refs.items()}
        if branch is None and head.startswith("refs/heads/"):
            branch = head.removeprefix("refs/heads/")
        elif branch is None and len(branches) == 1:
            (branch,) = branches
        if branches and branch not in branches:
            problem = f"has no branch {branch!r}" if branch else "has no branch checked out"
            raise GitError(
                f"{self.shown} {problem}. Set target_branch to one of: {', '.join([*branches][:20])}"
            )
        if branch and branches:
            return branch, "sha256" if len(branches[branch]) == 64 else "sha1"
        unborn, object_format = self._probe_empty()
        if branch and git("check-ref-format", f"refs/heads/{branch}", allow=(0, 1)).code:
            raise GitError(f"{branch!r} is not a valid branch name.")
        return branch or unborn, object_format

    def _probe_empty(self) -> tuple[str, str]:
        # Only a clone learns which branch an empty remote's HEAD names.
        with tempfile.TemporaryDirectory() as clone:
            self.git("clone", "--quiet", "--bare", self.location, clone, timeout=_LOOK_SECONDS)
            where = self.path or Path(clone)
            return (
                self.git("symbolic-ref", "--short", "HEAD", cwd=where).text,
                self.git("rev-parse", "--show-object-format", cwd=where).text,
            )

    def _require_repository(self, path: Path) -> None:
        if not path.is_dir():
            raise GitError(f"{path} is not a git repository: there is no such folder on the server.")
        found = self.git("rev-parse", "--show-prefix", cwd=path, allow=(0, 128))
        if found.code and "not a git repository" in found.error:
            raise GitError(f"{path} is not a git repository. Run `git init` there, or give another path.")
        if found.text:
            top = path.parents[found.text.count("/") - 1]
            raise GitError(f"{path} is not a git repository but a folder inside one. Use {top}.")

    def tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        if not self.path:
            return self._list(ref).get(ref)
        git_dir = self.path / ".git" if (self.path / ".git").exists() else self.path
        return self.git("rev-parse", "--quiet", "--verify", ref, git_dir=git_dir, allow=(0, 1)).text or None

    def fetch(self, mirror: Mirror, branch: str, into: str) -> None:
        self.git(
            "fetch",
            *("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow"),
            *(self.location, f"+refs/heads/{branch}:{into}"),
            git_dir=mirror.path,
            timeout=3600,
        )

    def untracked_files(self, paths: list[str], limit: int) -> dict[str, bytes]:
        """The files among `paths` that exist in the checkout."""
        files = {}
        for name in paths if self.path else []:
            path = Path(self.location, name)
            if not path.is_file():
                continue
            # A landed change could add a symlink to any file of the user's. An ignored link is their own.
            if path.resolve() != path and self.git("check-ignore", "-q", name, **self._ignoring()).code:
                raise GitError(f"copy_files names {name}, which is a symlink that git does not ignore.")
            if path.stat().st_size > limit:
                raise GitError(
                    f"copy_files names {name}, which is over {limit >> 20} MB. Let `setup` make it."
                )
            files[name] = path.read_bytes()
        return files

    def _ignoring(self) -> dict[str, Any]:
        return {"cwd": self.path, "allow": (0, 1, 128), "env": {"GIT_LITERAL_PATHSPECS": "0"}}
