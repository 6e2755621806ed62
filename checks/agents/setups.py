"""How each agent is set up with a made-up key and a gateway of its own, and what the model says.

The gateway is given in the way that is hardest to override, since `sselog run` has to keep it.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from provider import COMMAND, DELEGATES, TASK, USES_TOOL, Call

KEY = "made-up-key-0123456789"
_WAIT_MS = 23456


class Setup(NamedTuple):
    program: str  # under node_modules
    first: list[str]  # the arguments before a first prompt
    later: list[str]  # and before one that goes on
    environment: dict[str, str]
    files: dict[str, str]  # under HOME
    script: Callable[[str], Call | str]
    agent: str  # the name of the sub-agent that the script starts


def _script(shell: Call, delegate: Call, wait: Call | None = None) -> Callable[[str], Call | str]:
    """A sub-agent's requests are those that hold neither prompt."""

    def answer(body: str) -> Call | str:
        if '"tools"' not in body:
            return '{"complexity_reasoning": "Easy", "complexity_score": 1}'
        start = DELEGATES.partition("\n")[0]
        if start not in body and USES_TOOL in body:
            return "The word is out." if COMMAND in body else shell
        if start not in body:
            return "Three files."
        if TASK not in body:
            return delegate
        return wait if wait and f": {_WAIT_MS}}}" not in body else "The helper counted three."

    return answer


def claude(url: str) -> Setup:
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    settings = {"env": {"ANTHROPIC_BASE_URL": url}, "permissions": {"allow": ["Bash(echo:*)"]}}
    task = {"description": "Count", "prompt": TASK, "subagent_type": "general-purpose"}
    return Setup(
        "@anthropic-ai/claude-code-linux-x64/claude",
        ["-p"],
        ["-p", "-c"],
        dict.fromkeys(off, "1") | {"ANTHROPIC_API_KEY": KEY},
        {".claude/settings.json": json.dumps(settings)},
        _script(("Bash", {"command": COMMAND}), ("Agent", task)),
        "general-purpose",
    )


def codex(url: str) -> Setup:
    config = f"""
        openai_base_url = "{url}/v1"
        chatgpt_base_url = "{url}/backend-api"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        features.apps = false
    """
    return Setup(
        "@openai/codex/bin/codex.js",
        ["exec"],
        ["exec", "resume", "--last"],
        {},
        {".codex/config.toml": config, ".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY})},
        _script(
            ("exec_command", {"cmd": COMMAND}),
            (
                "collaboration.spawn_agent",
                {"task_name": "count", "message": TASK, "fork_turns": "none"},
            ),
            ("collaboration.wait_agent", {"timeout_ms": _WAIT_MS}),
        ),
        "count",
    )


def gemini(url: str) -> Setup:
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "tools": {"useRipgrep": False},
    }
    return Setup(
        "@google/gemini-cli/bundle/gemini.js",
        ["--yolo", "-p"],
        ["--yolo", "-r", "latest", "-p"],
        {"GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={url}",
        },
        _script(
            ("run_shell_command", {"command": COMMAND}),
            ("invoke_agent", {"agent_name": "generalist", "prompt": TASK}),
        ),
        "generalist",
    )


def opencode(url: str) -> Setup:
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
    config = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
    task = {"description": "Count", "prompt": TASK, "subagent_type": "general"}
    run = ["run", "-m", "anthropic/claude-sonnet-4-5"]
    return Setup(
        "opencode-linux-x64/bin/opencode",
        run,
        [*run, "-c"],
        {f"OPENCODE_DISABLE_{each}": "1" for each in off} | {"ANTHROPIC_API_KEY": KEY},
        {".config/opencode/opencode.json": json.dumps(config)},
        _script(("bash", {"command": COMMAND, "description": "Print"}), ("task", task)),
        "general",
    )


SETUPS = {each.__name__: each for each in (claude, codex, gemini, opencode)}
