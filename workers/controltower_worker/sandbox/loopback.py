"""The worker's end of connections on a job's loopback."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable

from controltower_worker.sandbox.base import Handler, Streams

_reserved: set[int] = set()


def reserve_port() -> int:
    """A port that is free now and that no other job of this worker has been given."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _reserved:
            _reserved.add(port)
            return port


def release_port(port: int) -> None:
    _reserved.discard(port)


async def workers_socket(family: int) -> socket.socket:
    return socket.socket(family)


class Loopback:
    def __init__(self, make_socket: Callable[[int], Awaitable[socket.socket]] = workers_socket) -> None:
        self._make_socket = make_socket
        self._servers: dict[int, tuple[asyncio.Server, Handler]] = {}
        self._handlers: set[asyncio.Task[None]] = set()

    async def connect(self, port: int) -> Streams:
        try:
            return await self._connect(socket.AF_INET, "127.0.0.1", port)
        except ConnectionRefusedError:
            with contextlib.suppress(OSError):  # a server on "localhost" may listen on IPv6 alone
                return await self._connect(socket.AF_INET6, "::1", port)
            raise

    async def serve(self, handle: Handler, port: int = 0) -> int:
        async def handle_and_close(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                await handle(reader, writer)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(handle_and_close(reader, writer))
            self._handlers.add(task)
            task.add_done_callback(self._handlers.discard)

        listener = await self._make_socket(socket.AF_INET)
        listener.bind(("127.0.0.1", port))
        port = int(listener.getsockname()[1])
        self._servers[port] = await asyncio.start_server(accept, sock=listener), handle
        return port

    async def serve_again(self) -> None:
        """Moves every server to the same port of a new network."""
        for port, (server, handle) in list(self._servers.items()):
            server.close()
            await self.serve(handle, port)

    async def close(self) -> None:
        for server, _ in self._servers.values():
            server.close()
        for task in self._handlers:
            task.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _connect(self, family: int, address: str, port: int) -> Streams:
        connection = await self._make_socket(family)
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
        except BaseException:
            connection.close()
            raise
        return await asyncio.open_connection(sock=connection)
