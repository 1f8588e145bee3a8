"""Offers the tools of an agent file's MCP servers."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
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
) -> AsyncIterator[list[Tool]]:
    """The last file's servers, within every file's limits. One that does not start is named in the log."""
    read_only = any(file.permission_mode == "plan" for file in files)
    async with AsyncExitStack() as cleanup:
        tools: list[Tool] = []
        for name, server in files[-1].mcp_servers.items():
            offered: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
            # In a task of its own, as the client would otherwise wrap the job's failures in groups.
            serving = asyncio.create_task(_serve(job, name, server, offered))
            cleanup.push_async_callback(_stop, serving)
            endings: list[asyncio.Future[object]] = [offered, serving]  # type: ignore[list-item]
            await patiently(
                job, asyncio.wait(endings, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            )
            if offered.done():
                tools += [
                    tool
                    for tool in offered.result()
                    if all(allows_mcp_tool(file, tool.name) for file in files)
                    and not (read_only and tool.changes_files)
                ]
            else:
                why = _cause(serving.exception()) if serving.done() else "it did not answer"
                emit(Event(type=EventType.STATUS, text=f"The MCP server {name} did not start: {why}"))
        yield tools


async def _stop(serving: asyncio.Task[None]) -> None:
    serving.cancel()
    await asyncio.gather(serving, return_exceptions=True)


def _cause(error: BaseException | None) -> str:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)


async def _serve(job: AgentJob, name: str, server: McpServer, offered: asyncio.Future[list[Tool]]) -> None:
    # The older handshake is the one that every server knows.
    async with Client(
        transport(job.sandbox, server), mode="legacy", read_timeout_seconds=job.brief.limits.check_seconds
    ) as client:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        offered.set_result([_tool(job, client, name, each) for page in pages for each in page.tools])
        await asyncio.Future()


def _tool(job: AgentJob, client: Client, server: str, listed: types.Tool) -> Tool:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{listed.name}")[:128]
    schema = {"type": "object", "properties": {}}
    with suppress(LookupError, TypeError, AttributeError, RecursionError):
        schema |= plain_schema(listed.input_schema)
    run = partial(_call, job, client, listed.name)
    return Tool(
        name,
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
    return Output(shortened("\n".join(texts), SHOWN_OUTPUT) or "[No output]", is_error=result.is_error)
