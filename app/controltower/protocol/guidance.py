"""What a repository and its operator tell agents. Always read from the target branch, never a task's."""

from typing import Any

from pydantic import ConfigDict

from controltower.protocol.base import Shape, Text

LONGEST_NOTE = 500


class RuleFile(Shape):
    path: Text
    text: Text
    paths: list[str] = []  # gitignore-style patterns; if any, the rule concerns only matching files


class Skill(Shape):
    name: Text
    description: Text
    path: Text
    text: Text


class McpServer(Shape):
    """A program with its arguments and variables, or else a URL with its headers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: Text = ""
    args: list[Text] = []
    env: dict[Text, Text] = {}
    url: Text = ""
    headers: dict[Text, Text] = {}
    type: str = "http"


class AgentFile(Shape):
    name: Text
    path: Text
    description: Text = ""
    prompt: Text = ""
    model: str | None = None
    tools: list[str] | None = None
    disallowed_tools: list[str] = []
    permission_mode: str | None = None
    max_turns: int | None = None
    skills: list[str] = []
    mcp_servers: dict[str, McpServer] = {}
    hooks: dict[str, list[dict[str, Any]]] = {}
    memory: str | None = None
    notes: list[Text] = []  # what it remembers
    isolation: str | None = None
    not_honoured: list[Text] = []


class Guidance(Shape):
    rules: list[RuleFile] = []
    skills: list[Skill] = []
    agent: AgentFile | None = None  # the file that plays this job's role
    subagents: list[AgentFile] = []
