"""A project's agent files, rules, skills and templates, read from its target branch."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from controltower.git.mirror import Mirror
from controltower.rules.guidance import Library, imports_of, is_guidance_path, load_library
from controltower.rules.rule_imports import DEEPEST_IMPORT
from controltower.services.project import Project


def read_library(mirror: Mirror, commit: str, operator_dir: Path | None) -> Library:
    files = mirror.read(commit, filter(is_guidance_path, mirror.paths(commit)))
    for _ in range(DEEPEST_IMPORT):
        if not (imported := mirror.read(commit, imports_of(files) - files.keys())):
            break
        files |= imported
    return load_library(files, {str(path): path.read_bytes() for path in _agent_files(operator_dir)})


def _agent_files(folder: Path | None) -> list[Path]:
    return sorted(path for path in folder.rglob("*.md") if path.is_file()) if folder else []


@dataclass
class _Cached:
    version: object
    library: asyncio.Future[Library]


class Libraries:
    def __init__(self, operator_dir: Path) -> None:
        self.operator_dir = operator_dir
        self._cached: dict[str, _Cached] = {}

    def of(self, project: Project) -> asyncio.Future[Library]:
        """Starts reading at once, so a call whose result is not awaited warms the cache."""
        commit = project.target.tip.commit
        version = (commit, [(path, path.stat().st_mtime_ns) for path in _agent_files(self.operator_dir)])
        cached = self._cached.get(project.id)
        if (
            cached is None
            or cached.version != version
            or (cached.library.done() and cached.library.exception())
        ):
            reading = asyncio.to_thread(read_library, project.mirror, commit, self.operator_dir)
            cached = self._cached[project.id] = _Cached(version, asyncio.ensure_future(reading))
        return asyncio.shield(cached.library)
