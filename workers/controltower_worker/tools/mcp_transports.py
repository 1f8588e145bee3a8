"""Reaches an MCP server within the sandbox's limits: a program runs inside it, and a URL obeys `network`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

import anyio
import httpx2
from mcp import types
from mcp.client._transport import TransportStreams
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from controltower.protocol.guidance import McpServer
from controltower_worker.sandbox.base import Sandbox
from controltower_worker.sandbox.loopback import Loopback
from controltower_worker.sandbox.proxy import dial_hosts, proxy

LONGEST_MESSAGE = 16 * 2**20


def transport(sandbox: Sandbox, server: McpServer) -> AbstractAsyncContextManager[TransportStreams]:
    return _pipes(sandbox, server) if server.command else _http(sandbox, server)


@asynccontextmanager
async def _http(sandbox: Sandbox, server: McpServer) -> AsyncIterator[TransportStreams]:
    url, network, gate = httpx2.URL(server.url), sandbox.policy.network, None
    async with AsyncExitStack() as cleanup:
        if network is not True:
            dial = dial_hosts(network or (), lambda _: None)
            # Tried first, since the client would report a refusal as no more than a status.
            _, writer = await dial(url.host, url.port or (443 if url.scheme == "https" else 80))
            writer.close()
            cleanup.push_async_callback((loopback := Loopback()).close)
            gate = f"http://127.0.0.1:{await loopback.serve(proxy(dial))}"
        client = await asyncio.to_thread(  # loading certificates blocks
            httpx2.AsyncClient,
            proxy=gate,
            trust_env=gate is None,
            headers=server.headers,
            timeout=httpx2.Timeout(30, read=None),
        )
        if server.type == "sse":
            opening = sse_client(str(url), httpx_client_factory=lambda *_, **__: client)
        else:
            opening = streamable_http_client(str(url), http_client=await cleanup.enter_async_context(client))
        yield await cleanup.enter_async_context(opening)


@asynccontextmanager
async def _pipes(sandbox: Sandbox, server: McpServer) -> AsyncIterator[TransportStreams]:
    process = await sandbox.spawn([server.command, *server.args], server.env)
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        rest = b""
        async with to_client:
            while len(rest) < LONGEST_MESSAGE and (chunk := await process.stdout.read(2**16)):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    with suppress(ValueError):  # servers print banners
                        await to_client.send(
                            SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
                        )

    async def write() -> None:
        async for sent in from_client:
            process.stdin.write(
                sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            )

    async def discard_log() -> None:
        while await process.stderr.read(2**16):
            pass

    pumps = [asyncio.create_task(pump()) for pump in (read, write, discard_log)]
    try:
        yield incoming, outgoing
    finally:
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, process.kill(), return_exceptions=True)
