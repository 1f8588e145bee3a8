from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from controltower.rules.agent_files import FileProblem, parse_agent_file


def load(front):
    return parse_agent_file("agents/helper.md", f"---\n{front}\n---\nBody\n".encode())


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use for: bug #12", "Use for: bug #12"),
        ('"Never closed', "Never closed"),
        ('"Say "go" now"', 'Say "go" now'),
        ("[Beta] helps", "[Beta] helps"),
        (">\n\tone\n\ttwo", "one two"),
        ("|\n  one\nuser: two", "one\nuser: two"),
        ("One\\nuser: two", "One\nuser: two"),
        ("See\n<example>\nmodel: big\n</example>", "See\n<example>\nmodel: big\n</example>"),
        ("See\n<example>\nuser: hi", "See\n<example>\nuser: hi"),
    ],
)
def test_a_loose_description_spoils_no_other_key(written, meant):
    agent = load(f"description: {written}\nmodel: haiku # cheap\ntools: Read")
    assert (agent.name, agent.description, agent.model, agent.tools) == ("helper", meant, "haiku", ["Read"])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Read, Bash(git add:*, git commit:*)", ["Read", "Bash(git add:*, git commit:*)"]),
        ("Read Grep", ["Read", "Grep"]),
        ('["Read", "Grep"', ["Read", "Grep"]),
        ("\n- Read # why\n\t- Grep", ["Read", "Grep"]),
        ("\n  read: true\n  write: false", ["Read"]),
        ("*", None),
        ("", None),
        ("[]", []),
    ],
)
def test_tools_load_in_every_notation(written, meant):
    assert load(f"name: a\ntools: {written}").tools == meant


@pytest.mark.parametrize("written", ["db:\n    command: serve", "- db:\n      command: serve"])
def test_mcp_servers_load_as_a_map_or_a_list(written):
    assert load(f"name: a\nmcpServers:\n  {written}").mcp_servers["db"].command == "serve"


def test_a_hook_beside_its_matcher_takes_the_usual_shape():
    agent = load("name: a\nhooks:\n  PreToolUse:\n    - matcher: Bash\n      command: ./guard")
    assert agent.hooks == {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard"}]}]
    }


def test_a_key_indented_by_mistake_still_narrows_the_tools():
    assert load("description: Helps\n\ttools: Read").tools == ["Read"]


def test_all_tools_except_some_does_not_grant_those():
    agent = load("name: a\ntools: All tools except Edit, Write")
    assert (agent.tools, agent.disallowed_tools) == (None, ["Edit", "Write"])


def test_what_is_not_honoured_is_listed():
    agent = load("name: a\ncolor: red\neffort: high\npermissionMode: bypassPermissions\nmcpServers: [slack]")
    assert agent.permission_mode is None
    for word, note in zip(["effort", "widen", "slack"], agent.not_honoured, strict=True):
        assert word in note


@pytest.mark.parametrize(
    ("front", "line"),
    [
        ("name: a\nhooks:\n  A: &a [x]\n  B: [*a, *a]", 3),
        ("name: a\nhooks: " + "[" * 500, 3),
        ("name: a\ntools: Read\ntools: Bash", 4),
        ("name: a\ntools Read", 2),
        ("just words", 2),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_understood_is_named_with_its_line(front, line):
    with pytest.raises(FileProblem, match=f"agents/helper.md, line {line}:"):
        load(front)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab :#\"'\n-[あ", min_size=1), st.sampled_from(['"', "'", None]))
def test_valid_yaml_keeps_its_meaning(description, style):
    front = yaml.safe_dump({"description": description, "tools": ["Read"]}, default_style=style)
    agent = load(front)
    assert (agent.description, agent.tools) == (description.strip(), ["Read"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.sampled_from(["\nhooks:", "\nmcpServers:", "\ntools:", "\n  ", " A:", " true", *' -[]{}"*!1'])
    )
)
def test_any_front_matter_loads_or_is_a_problem(pieces):
    with suppress(FileProblem):
        assert load("name: a\ncolor: red" + "".join(pieces)).prompt == "Body"


@pytest.mark.parametrize(
    ("server", "meant"),
    [
        ("{command: npx, args: -y some-server, env: {DEBUG: true, N: 2}}", {"command": "npx", "args": ["-y", "some-server"], "env": {"DEBUG": "true", "N": "2"}}),
        ("{url: 'https://example.com/mcp', args: null}", {"url": "https://example.com/mcp"}),
        ("{url: 'ws://example.com'}", "an http or https `url`"),
        ("{command: npx, env: [A]}", "`env` has the wrong form"),
    ],
)  # fmt: skip
def test_an_mcp_server_is_read_as_meant_or_named_as_ignored(server, meant):
    agent = parse_agent_file("a.md", f"---\nname: a\nmcpServers:\n  - one: {server}\n---\n".encode())
    if isinstance(meant, str):
        assert not agent.mcp_servers and meant in agent.not_honoured[0]
    else:
        assert agent.mcp_servers["one"].model_dump(exclude_defaults=True) == meant and not agent.not_honoured
