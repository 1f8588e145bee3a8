"""Offers tools to an agent CLI over MCP: the browser, `setup`, and those of its agent file's servers.

It is the stateless part of streamable HTTP, served on the job's loopback, where no ASGI server can listen.
"""

import asyncio
import base64
import json
from collections.abc import Callable, Sequence
from contextlib import suppress

import h11
from pydantic import ValidationError

from controltower_worker.backends.cli.shapes import inner
from controltower_worker.backends.cli.wire import Exchange, Request
from controltower_worker.tools.base import Call, Json, Output, Tool, ToolError

NAME = "controltower"
VERSION = "2025-06-18"


class ToolServer:
    def __init__(self, tools: Sequence[Tool], admits: Callable[[Request], bool]) -> None:
        self._tools, self._admits = {tool.name: tool for tool in tools}, admits

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(h11.ProtocolError):
            await self._serve(Exchange(reader, writer))

    async def _serve(self, exchange: Exchange) -> None:
        request = await exchange.request()
        if not self._admits(request):
            return await exchange.refuse(401, "This is not the job's token.")
        if request.method != "POST":
            return await exchange.answer(405)
        try:
            message = inner(json.loads(await exchange.body()))
        except ValueError:
            return await exchange.refuse(400, "The body is not JSON.")
        if "id" not in message:
            return await exchange.answer(202)
        reply = await self._reply(message.get("method"), inner(message, "params"))
        return await exchange.answer(
            200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode()
        )

    async def _reply(self, method: object, parameters: Json) -> Json:
        match method:
            case "initialize":
                about = {"serverInfo": {"name": NAME, "version": "1"}, "capabilities": {"tools": {}}}
                return {"result": {"protocolVersion": VERSION, **about}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                listed = [
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                    for tool in self._tools.values()
                ]
                return {"result": {"tools": listed}}
            case "tools/call" if (name := str(parameters.get("name"))) in self._tools:
                return {"result": _content(await self._use(Call("", name, inner(parameters, "arguments"))))}
        return {"error": {"code": -32601, "message": "No such method or tool"}}

    async def _use(self, call: Call) -> Output:
        try:
            return await self._tools[call.name].run(call)
        except (ToolError, ValidationError) as error:
            return Output(str(error), is_error=True)


def _content(output: Output) -> Json:
    blocks = [{"type": "text", "text": output.text}]
    if output.image:
        media_type, image = output.image
        blocks.append({"type": "image", "mimeType": media_type, "data": base64.b64encode(image).decode()})
    return {"content": blocks, "isError": output.is_error}
