"""Tools that touch no file: the to-do list, skills, memory, asking a person and handing in the result."""

from collections.abc import Callable, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from controltower.protocol.events import Event, EventType
from controltower.protocol.guidance import LONGEST_NOTE, Skill
from controltower.protocol.results import RESULT_SHAPES, Question, parse_result
from controltower.protocol.roles import Role
from controltower_worker.prompts.schema import compact_schema
from controltower_worker.tools.base import Call, Output, Tool, ToolError, tool
from controltower_worker.tools.events import todos_event


class Item(BaseModel):
    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


class Todo(BaseModel):
    """Replace your to-do list, which people can see."""

    items: list[Item]


class LoadSkill(BaseModel):
    """Load a skill's instructions."""

    name: str


class Remember(BaseModel):
    """Keep one lasting fact about this repository for your later jobs. People can read it."""

    note: str = Field(min_length=1, max_length=LONGEST_NOTE)


class Ask(Question):
    """Stop until a person answers. Say what you need to know, the options, and which you recommend."""


def todo_tool(emit: Callable[[Event], None]) -> Tool:
    async def use(todo: Todo) -> Output:
        emit(todos_event([item.model_dump() for item in todo.items]))
        return Output("Saved.")

    return tool("todo", Todo, use)


def skill_tool(skills: Sequence[Skill]) -> Tool:
    async def use(wanted: LoadSkill) -> Output:
        for skill in skills:
            if skill.name == wanted.name:
                return Output(f"{skill.path}\n\n{skill.text}")
        raise ToolError(f"No such skill. There are: {', '.join(skill.name for skill in skills)}.")

    return tool("skill", LoadSkill, use)


def finishing_tools(role: Role) -> list[Tool]:
    async def ask(asked: Ask) -> Output:
        return Output(result=Question(question=asked.question))

    async def submit(call: Call) -> Output:
        return Output(result=parse_result(role, call.input))

    schema = compact_schema(RESULT_SHAPES[role])
    return [
        tool("ask", Ask, ask, finishes=True),
        Tool("submit", "Hand in your result. This ends your work.", schema, submit, finishes=True),
    ]


def memory_tool(agent: str, emit: Callable[[Event], None]) -> Tool:
    async def use(wanted: Remember) -> Output:
        emit(Event(type=EventType.MEMORY, text=wanted.note, data={"agent": agent}))
        return Output("Kept.")

    return tool("remember", Remember, use)
