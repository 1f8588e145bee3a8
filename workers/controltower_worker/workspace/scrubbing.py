"""Takes secrets out of the files that `setup` wrote, before any agent gets them. Calls block."""

import mmap
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from controltower.protocol.masking import spellings

_CLOCK_TICK_NS = 50_000_000  # file times lag behind the clock


def scrub(folders: Iterable[Path], values: Iterable[str], since_ns: int) -> list[Path]:
    """Returns the files that held a secret."""
    known, scrubbed = [spelling.encode() for spelling in spellings(values)], []
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                status = os.lstat(path := os.path.join(parent, name))
                is_new = status.st_ctime_ns >= since_ns - _CLOCK_TICK_NS
                if is_new and stat.S_ISREG(status.st_mode) and status.st_size and _scrub(path, status, known):
                    scrubbed.append(Path(path))
    return scrubbed


def _scrub(path: str, status: os.stat_result, known: list[bytes]) -> bool:
    mode, found = stat.S_IMODE(status.st_mode), False
    is_locked = not os.access(path, os.R_OK | os.W_OK)
    if is_locked:
        os.chmod(path, mode | 0o600)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for spelling in known:
            place = content.find(spelling, 0)
            while place >= 0:
                # Of the same length, so that binary files keep their offsets.
                content[place : place + len(spelling)] = b"*" * len(spelling)
                found, place = True, content.find(spelling, place + len(spelling))
    if is_locked:
        os.chmod(path, mode)
    return found
