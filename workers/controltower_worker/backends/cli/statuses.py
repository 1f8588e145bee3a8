"""Whether each agent CLI can run here, and which promises it cannot keep. Nothing is started to find out."""

import shutil

from controltower.protocol.link import BackendStatus
from controltower.protocol.roles import BackendName
from controltower_worker.backends.cli import accounts
from controltower_worker.backends.cli.accounts import Account

NO_SUBAGENTS = "The repository's agent files are not offered as subagents."


def claude_code() -> BackendStatus:
    return _status(
        "claude-code",
        None if shutil.which("claude") else "Install Claude Code, so that `claude` is on the worker's PATH.",
        _sign_in(accounts.for_claude_code()),
        "Set ANTHROPIC_API_KEY, or for a subscription CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`.",
        [NO_SUBAGENTS],
    )


def codex() -> BackendStatus:
    return _status(
        "codex",
        None if shutil.which("codex") else "Install Codex, so that `codex` is on the worker's PATH.",
        _sign_in(accounts.for_codex()),
        "Set OPENAI_API_KEY, or for a ChatGPT workspace CODEX_ACCESS_TOKEN.",
        ["An agent file's model and hooks do not apply, nor its limits on Codex's own tools.", NO_SUBAGENTS],
    )


def cursor_program() -> str | None:
    return next(filter(shutil.which, ("cursor-agent", "agent")), None)


def cursor() -> BackendStatus:
    return _status(
        "cursor",
        None if cursor_program() else "Install Cursor CLI, so that `agent` is on the worker's PATH.",
        "Signs in with CURSOR_API_KEY. Costs are notional" if accounts.setting("CURSOR_API_KEY") else None,
        "Set CURSOR_API_KEY.",
        [
            "Tested only with a stand-in for the Cursor CLI.",
            "The agent's commands can read CURSOR_API_KEY and reach Cursor's hosts.",
            "Budgets are checked and messages delivered only between runs. There is no turn limit.",
            "Cursor loads the hooks and rules in the worktree. They run inside the sandbox.",
            "Only an agent file's prompt applies, a tester has no browser, and a stopped job starts afresh.",
        ],
    )


def acp() -> BackendStatus:
    keys = ", ".join(account.variable for account in accounts.for_acp())
    return BackendStatus(
        name="acp",
        ready=True,
        detail=f"Runs the ACP agent that a role names{f', with {keys}' if keys else ''}",
        caveats=[
            "An agent with its own key shows it to its commands, and meets budgets only between prompts.",
            "An agent other than Claude's may load the worktree's hooks. They run inside the sandbox.",
            "An agent file's tools bind only what the agent asks permission for. Its hooks do not apply.",
            "An agent that cannot use MCP over HTTP gets no browser and none of an agent file's MCP servers.",
            NO_SUBAGENTS,
            "A stopped job keeps its files but starts a new conversation.",
        ],
    )


def _sign_in(account: Account | None) -> str | None:
    if account is None:
        return None
    return f"Signs in with {account.variable}{'. Costs are notional' if account.subscription else ''}"


def _status(
    name: BackendName, install: str | None, sign_in: str | None, how_to_sign_in: str, caveats: list[str]
) -> BackendStatus:
    lacking = " ".join(filter(None, [install, None if sign_in else how_to_sign_in]))
    return BackendStatus(name=name, ready=not lacking, detail=lacking or sign_in or "", caveats=caveats)
