"""Offers the tools of an agent file's MCP servers. The worker is their client, whatever the backend."""

import asyncio
import re
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from mcp import Client, MCPError, types

from controltower.protocol.events import Event, EventType
from controltower.protocol.guidance import AgentFile, McpServer
from controltower_worker.backends.base import AgentJob
from controltower_worker.prompts.schema import plain_schema
from controltower_worker.tools.base import Call, Output, Tool, ToolError
from controltower_worker.tools.commands import SHOWN_OUTPUT, patiently
from controltower_worker.tools.mcp_transports import transport
from controltower_worker.tools.rights import allows_mcp_tool
from controltower_worker.tools.text import clipped, shortened

START_SECONDS = 60


@asynccontextmanager
async def mcp_tools(
    job: AgentJob, files: Sequence[AgentFile], emit: Callable[[Event], None]
) -> AsyncIterator[dict[str, list[Tool]]]:
    """By server: the last file's, within every file's limits. One that does not start is named in the log."""
    read_only = any(file.permission_mode == "plan" for file in files)
    async with AsyncExitStack() as cleanup:
        tools: dict[str, list[Tool]] = {}
        for name, server in files[-1].mcp_servers.items():
            offered: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
            # In a task of its own, as the client would otherwise wrap the job's failures in groups.
            serving = asyncio.create_task(_serve(job, server, offered))
            cleanup.push_async_callback(_stop, serving)
            endings: list[asyncio.Future[object]] = [offered, serving]  # type: ignore[list-item]
            await patiently(
                job, asyncio.wait(endings, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            )
            if offered.done():
                tools[_plain(name)] = [
                    tool
                    for tool in offered.result()
                    if all(allows_mcp_tool(file, _full_name(name, tool)) for file in files)
                    and not (read_only and tool.changes_files)
                ]
            else:
                why = _cause(serving.exception()) if serving.done() else "it did not answer"
                emit(Event(type=EventType.STATUS, text=f"The MCP server {name} did not start: {why}"))
        yield tools


def for_built_in_agent(servers: dict[str, list[Tool]]) -> list[Tool]:
    """Without their images, since one that is too large would have the provider refuse the conversation."""

    async def text_only(tool: Tool, call: Call) -> Output:
        return replace(await tool.run(call), image=None)

    return [
        replace(tool, name=_full_name(server, tool), run=partial(text_only, tool))
        for server, tools in servers.items()
        for tool in tools
    ]


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def _full_name(server: str, tool: Tool) -> str:
    return f"mcp__{_plain(server)}__{tool.name}"[:128]


async def _stop(serving: asyncio.Task[None]) -> None:
    serving.cancel()
    await asyncio.gather(serving, return_exceptions=True)


def _cause(error: BaseException | None) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


async def _serve(job: AgentJob, server: McpServer, offered: asyncio.Future[list[Tool]]) -> None:
    # The older handshake is the one that every server knows.
    async with Client(
        transport(job.sandbox, server), mode="legacy", read_timeout_seconds=job.brief.limits.check_seconds
    ) as client:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        offered.set_result([_tool(job, client, each) for page in pages for each in page.tools])
        await asyncio.Future()


def _tool(job: AgentJob, client: Client, listed: types.Tool) -> Tool:
    schema = {"type": "object", "properties": {}}
    with suppress(LookupError, TypeError, AttributeError, RecursionError):
        schema |= plain_schema(listed.input_schema)
    run = partial(_call, job, client, listed.name)
    return Tool(
        _plain(listed.name),
        clipped(listed.description or listed.name, 2000),
        schema,
        run,
        changes_files=not (listed.annotations and listed.annotations.read_only_hint),
    )


async def _call(job: AgentJob, client: Client, name: str, call: Call) -> Output:
    try:
        result = await patiently(job, client.call_tool(name, call.input))
    except (MCPError, RuntimeError) as error:
        raise ToolError(f"The MCP server failed: {error}") from None
    texts = [
        each.text if isinstance(each, types.TextContent) else f"[{each.type}]" for each in result.content
    ]
    image = None
    with suppress(StopIteration, ValueError):
        first = next(each for each in result.content if isinstance(each, types.ImageContent))
        image = first.mime_type, b64decode(first.data)
    text = shortened("\n".join(texts), SHOWN_OUTPUT) or "[No output]"
    return Output(text, is_error=result.is_error, image=image)
