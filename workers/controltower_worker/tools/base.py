"""What a tool of the built-in agent is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from controltower_worker.prompts.schema import compact_schema

Json = dict[str, Any]


class ToolError(Exception):
    """The call failed, and the model is told why."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    input: Json


@dataclass(frozen=True)
class Output:
    text: str = ""
    is_error: bool = False
    image: tuple[str, bytes] | None = None  # its media type and content
    result: Any = None  # ends the conversation


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json
    run: Callable[[Call], Awaitable[Output]]  # may raise ToolError or pydantic's ValidationError
    changes_files: bool = False
    concurrent: bool = False  # neighbouring calls to such tools run at once
    finishes: bool = False

    def definition(self) -> Json:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


def tool(name: str, shape: type[BaseModel], use: Callable[[Any], Awaitable[Output]], **traits: bool) -> Tool:
    """A tool whose arguments are `shape`, described by its docstring."""

    async def run(call: Call) -> Output:
        return await use(shape.model_validate(call.input))

    return Tool(name, " ".join((shape.__doc__ or "").split()), compact_schema(shape), run, **traits)


def faults_of(error: ValidationError) -> str:
    """In words fit for the model."""
    return "; ".join(f"{'.'.join(map(str, e['loc'])) or 'result'}: {e['msg']}" for e in error.errors()[:10])
