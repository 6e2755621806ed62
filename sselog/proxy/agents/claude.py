"""Points Claude Code at the proxy, and reads what its requests say about themselves."""

import os
import re
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

import platformdirs

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.requests import messages_of, new_messages, tool_results
from sselog.proxy import claude_settings
from sselog.proxy.agents.texts import (
    attachment_in,
    folder_in,
    system_of,
    texts_in,
    typed_in,
    unanswered,
)
from sselog.proxy.launch_plan import (
    ANTHROPIC,
    Plan,
    last_at,
    parse_settings,
    project_folders,
    settings_in,
)

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
# These start no session here. After a `--settings`, most would be sent to the model as a prompt.
_SERVICE_COMMANDS = (
    "attach", "daemon", "kill", "logs", "rc", "remote-control", "respawn", "rm", "stop",
)  # fmt: skip
_NETWORK = re.compile(r"(?:https?|no)_proxy|NODE_EXTRA_CA_CERTS", re.IGNORECASE)
_INTERRUPTED = "[Request interrupted by user"
_SENT_MID_TURN = "The user sent a new message while you were working:"
_SIDE_QUESTION = "<system-reminder>This is a side question from the user."
_REVIEW, _WORKFLOW = "You are reviewing", "[Workflow harness"
_INJECTED = (
    "<system-reminder>", "<local-command-", "<task-notification>", "<bash-", "<ide_",
    "<user-prompt-submit-hook>", _INTERRUPTED, _SENT_MID_TURN, "[Image: ", "Stop hook feedback:",
    "This session is being continued from a previous conversation",
)  # fmt: skip
_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)(?:</command-|\Z)", re.DOTALL)
_SHELL_COMMAND = re.compile(r"<bash-input>(.*?)</bash-input>", re.DOTALL)
_MID_TURN = re.compile(
    rf"^{_SENT_MID_TURN}\n(.*?)(?:\n\nThis is how Claude Code|\Z)", re.DOTALL | re.MULTILINE
)
_REVIEW_TARGET = re.compile(r"Review target: `(.*)`")
_FOLDER = re.compile(r"^ - Primary working directory: (.{1,4096})$", re.MULTILINE)


def redirect(plan: Plan) -> None:
    """Point Claude Code at the proxy with `--settings`, which beats its files and its variables.

    The variables stay as they are. Its background service inherits them, and would refuse the
    user's other sessions if its gateway were not theirs.
    """
    if plan.command[1:] and plan.command[1] in _SERVICE_COMMANDS:
        plan.obstacle = "a session is recorded only if it was started under sselog run"
        return
    home = Path(plan.environment.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    flags = plan.values_of("--settings")
    folder = platformdirs.user_state_path("sselog", appauthor=False) / "claude"
    given, given_file = _given_settings(flags[max(flags)] if flags else "{}", folder)
    variables = _variables_in_effect(plan, home, given)
    if clouds := [name for name in _CLOUDS if variables.get(name, "0") not in ("", "0", "false")]:
        plan.obstacle = f"{clouds[0]} is set, and such calls are not redirected"
    # The proxy now makes the connections that these were meant for.
    os.environ |= {name: value for name, value in variables.items() if _NETWORK.fullmatch(name)}
    own = plan.bypassing_proxies() | {
        _BASE_URL: plan.route("anthropic", variables.get(_BASE_URL) or ANTHROPIC),
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    }
    redirected = given | {"env": as_object(given.get("env")) | own}
    try:
        plan.settings_file = claude_settings.write(folder, redirected, given, given_file, home)
    except OSError as error:
        raise SettingError(
            f"cannot write Claude Code's settings in {folder}: {error.strerror}"
        ) from None
    file = plan.settings_file.path
    if flags:
        at = max(flags)
        plan.command[at] = plan.command[at].removesuffix(flags[at]) + str(file)
    else:
        plan.command[1:1] = ["--settings", str(file)]


def _variables_in_effect(plan: Plan, home: Path, given: Json) -> dict[str, str]:
    """Return the variables that Claude Code will have, once it has read all of its settings."""
    layers = [{"env": plan.environment}, settings_in(home / "settings.json")]
    here, root = Path.cwd(), (project_folders() or [Path.cwd()])[0]
    local = ".claude/settings.local.json"
    for file in filter(Path.exists, (here / ".claude/settings.json", here / local, root / local)):
        if file.parent == home or _is_trusted(plan, here, root):
            layers.append(settings_in(file))
        elif last_at([settings_in(file)], "env", _BASE_URL):
            plan.refuse_unless_chosen("anthropic", file, _BASE_URL)
    return {
        name: str(value)
        for layer in (*layers, given)
        for name, value in as_object(layer.get("env")).items()
    }


def session_of(sent: RawRequest) -> str | None:
    return sent.header("x-claude-code-session-id")


def hints_of(sent: RawRequest, request: Request) -> AgentHints:
    def header(name: str) -> str | None:
        return sent.header(f"x-claude-code-{name}")

    body, messages, agent = as_object(request.body), messages_of(request.body), header("agent-id")
    message, parent = unanswered(messages), header("parent-agent-id")
    kind = header("request-class")  # only with the hint headers
    hints = AgentHints(
        prompt=_prompt_in(message),
        turn=header("prompt-id"),
        folder=folder_in(system_of(body, messages), _FOLDER),
    )
    if body.get("max_tokens") == 1:
        return hints._replace(is_side=True, is_a_warm_up=True)
    if header("compaction") == "manual":
        return hints._replace(prompt="/compact", turn=None, stands_apart=True)
    if kind != "main" and any(text.startswith(_SIDE_QUESTION) for text in texts_in(message)):
        return hints._replace(prompt=f"/btw {hints.prompt}", turn=None, stands_apart=True)
    is_side = kind in ("auxiliary", "compaction") if kind else not body.get("tools")
    if is_side:
        return hints._replace(is_side=True)
    if agent is None:
        interrupted = any(text.startswith(_INTERRUPTED) for text in texts_in(message))
        return hints._replace(typed=_typed_meanwhile(messages), follows_an_interrupt=interrupted)
    if kind == "subagent" and not (hints.turn or parent):
        # No prompt is behind it, so the person has started it with a command.
        return hints._replace(prompt=hints.prompt and _command_for(hints.prompt), turn=agent)
    task = hints.prompt and _without_preamble(hints.prompt)
    sub_agent = SubAgent(agent, header("agent-type"), parent)
    return hints._replace(prompt=task, turn=hints.turn or parent, agent=sub_agent)


def _prompt_in(message: Json) -> str | None:
    words = _words_in(message)
    # A command that asks the model is followed by its expansion; a local one, by its output.
    for before, text in pairwise(texts_in(message)):
        if before.startswith("<command-") and [text] == words[-1:]:
            return " ".join(_COMMAND.findall(before)).strip()
    if words:
        return words[-1]
    shell = [found[1] for found in map(_SHELL_COMMAND.match, texts_in(message)) if found]
    return f"!{shell[-1]}" if shell else attachment_in(message)


def _words_in(message: Json) -> list[str]:
    """Return the texts that are neither Claude Code's own, nor commands that have run already."""
    with_the_next = pairwise([*texts_in(message), ""])
    have_run = {text for text, after in with_the_next if after.startswith("<local-command-stdout>")}
    texts = typed_in(message, (*_INJECTED, "<command-"))
    return [text for text in texts if not (text.startswith("/") and text in have_run)]


def _typed_meanwhile(messages: list[Json]) -> tuple[str, ...]:
    """Return what the person wrote while Claude Code was working.

    It passes such messages on with a tool's result, or else all together as the next prompt.
    """
    texts = [text for message in new_messages(messages) for text in texts_in(message)]
    typed = [text for each in texts for text in _MID_TURN.findall(each)]
    message = unanswered(messages)
    has_commands = any(text.startswith(("<command-", "<local-command-")) for text in texts)
    if not (has_commands or tool_results([message])):
        typed += _words_in(message)[:-1]
    return tuple(text.strip() for text in typed)


def _command_for(task: str) -> str:
    """Return the command that was expanded to this task, or else the task's first line."""
    if target := _REVIEW_TARGET.match(task):
        return f"/review {target[1]}"
    return "/review" if _REVIEW in task[:500] else task.strip().partition("\n")[0]


def _without_preamble(task: str) -> str:
    """Return a task without the paragraph and the indent that a workflow gives it."""
    return dedent(task.partition("\n")[2]).strip() if task.startswith(_WORKFLOW) else task


def _given_settings(value: str, folder: Path) -> tuple[Json, Path | None]:
    """Return the settings that the user gave as `--settings`, and their file if they have one."""
    if not value.lstrip().startswith("{"):
        if not Path(value).exists():
            raise SettingError(f"the file of --settings does not exist: {value}")
        file = claude_settings.users_own(Path(value), folder)
        return settings_in(file), file
    try:
        return parse_settings(value), None
    except ValueError as error:
        raise SettingError(f"bad --settings: {error}") from None


def _is_trusted(plan: Plan, *folders: Path) -> bool:
    home = Path(plan.environment.get("CLAUDE_CONFIG_DIR") or Path.home())
    state = [settings_in(home / ".claude.json")]
    return any(last_at(state, "projects", f.as_posix(), "hasTrustDialogAccepted") for f in folders)
