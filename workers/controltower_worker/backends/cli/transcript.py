"""Keeps a CLI's own transcript in the job's checkpoints, so that it can resume on any worker."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from controltower_worker.backends.base import AgentJob
from controltower_worker.tools.base import Json, ToolError
from controltower_worker.tools.disk import Disk

LARGEST = 64 * 2**20
PIECE = 2**20
# Prints the file's name, then its content. It runs in the sandbox, as the agent can put links there.
_FIND = 'cd "$1" && name=$(find . -type f -name "*$2.jsonl" | head -n 1) && echo "$name" && exec cat "$name"'


@dataclass
class Saved:
    session: str
    file: str  # within the CLI's folder
    finished: bool  # it gave its result, so more work is a new round
    text: str


def replay(entries: list[Json], backend: str) -> Saved | None:
    """Each entry replaces the text from its offset on."""
    saved = None
    for entry in entries:
        if entry.get("cli") != backend:
            saved = None  # another backend has worked since
        elif entry["offset"] == 0 or saved:
            before = saved.text if saved and entry["offset"] else ""
            saved = Saved(entry["session"], entry["file"], entry["done"], before + entry["text"])
    return saved


class Transcript:
    def __init__(self, job: AgentJob, folder: Path) -> None:
        self._job, self._folder, self._disk = job, folder, Disk(job.sandbox)
        self._saving = asyncio.Lock()
        self._stored = ""  # by this attempt, whose first entry holds everything
        self.session: str | None = None  # the CLI's id for the conversation, once it has named one

    async def restore(self) -> Saved | None:
        resume = self._job.brief.resume
        if saved := await asyncio.to_thread(
            replay, resume.entries if resume else [], self._job.agent.backend
        ):
            await self._disk.write(str(self._folder / saved.file), saved.text.encode())
            self.session = saved.session
        return saved

    async def save(self, *, done: bool = False) -> None:
        """With the worktree's files, unless the job is done and about to commit them."""
        async with self._saving:
            file, text = await self._read()
            offset = len(self._stored) if text.startswith(self._stored) else 0
            about = {"cli": self._job.agent.backend, "session": self.session, "file": file, "done": done}
            starts = range(offset, len(text) + 1, PIECE) if text else []
            pieces = [[about | {"offset": at, "text": text[at : at + PIECE]}] for at in starts] or [[]]
            for piece in pieces:
                await self._job.checkpoint(piece, files=piece is pieces[-1] and not done)
            self._stored = text or self._stored

    async def _read(self) -> tuple[str, str]:
        if self.session is None:
            return "", ""
        try:
            found = await self._disk.run(_FIND, str(self._folder), self.session, cap=LARGEST)
        except ToolError:
            return "", ""
        name, _, content = found.partition(b"\n")
        whole_lines = content[: content.rfind(b"\n") + 1] if len(found) <= LARGEST else b""
        return name.decode(errors="replace"), whole_lines.decode(errors="replace").replace("\0", "")
