"""Keeps glibc's allocator from sitting on freed memory. Other C libraries need no help."""

import asyncio
import ctypes
import platform

_ARENA_MAX = -8
_TRIM_SECONDS = 10


def keep_memory_low() -> None:
    """Call it on the running loop, before any thread starts."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc, loop = ctypes.CDLL(None), asyncio.get_running_loop()
    libc.mallopt(_ARENA_MAX, 1)  # each thread would keep its own free blocks, though Python's take turns

    def trim() -> None:
        libc.malloc_trim(0)
        loop.call_later(_TRIM_SECONDS, trim)

    loop.call_later(_TRIM_SECONDS, trim)
