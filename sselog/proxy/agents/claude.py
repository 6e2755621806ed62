"""Claude Code."""

import os
import re
from itertools import pairwise
from pathlib import Path

import platformdirs

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.requests import messages_of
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
_INJECTED = (
    "<system-reminder>", "<local-command-", "<task-notification>", "<bash-", "<ide_",
    "<user-prompt-submit-hook>", "[Request interrupted by user", "[Image: ", "Stop hook feedback:",
    "This session is being continued from a previous conversation",
)  # fmt: skip
_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)(?:</command-|\Z)", re.DOTALL)
_FOLDER = re.compile(r"^ - Primary working directory: (.{1,4096})$", re.MULTILINE)


def redirect(plan: Plan) -> None:
    """Its settings beat the variables, and `--settings` beats both.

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
    layers = [{"env": plan.environment}, settings_in(home / "settings.json")]
    here, root = Path.cwd(), (project_folders() or [Path.cwd()])[0]
    local = ".claude/settings.local.json"
    for file in filter(Path.exists, (here / ".claude/settings.json", here / local, root / local)):
        if file.parent == home or _is_trusted(plan, here, root):
            layers.append(settings_in(file))
        elif last_at([settings_in(file)], "env", _BASE_URL):
            plan.refuse_unless_chosen("anthropic", file, _BASE_URL)
    variables = {
        k: str(v) for each in (*layers, given) for k, v in as_object(each.get("env")).items()
    }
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


def session_of(sent: RawRequest) -> str | None:
    return sent.header("x-claude-code-session-id")


def hints_of(sent: RawRequest, request: Request) -> AgentHints:
    def header(name: str) -> str | None:
        return sent.header(f"x-claude-code-{name}")

    body, messages, agent = as_object(request.body), messages_of(request.body), header("agent-id")
    kind = header("request-class")  # only with the hint headers
    is_side = kind in ("auxiliary", "compaction") if kind else not body.get("tools")
    return AgentHints(
        prompt=_prompt_in(unanswered(messages)),
        turn=header("prompt-id"),
        agent=SubAgent(agent, header("agent-type"), header("parent-agent-id")) if agent else None,
        is_side=is_side or body.get("max_tokens") == 1,
        folder=folder_in(system_of(body, messages), _FOLDER),
    )


def _prompt_in(message: Json) -> str | None:
    texts = typed_in(message, _INJECTED)
    words = [text for text in texts if not text.startswith("<command-")]
    # A command that asks the model is followed by its expansion; a local one, by its output.
    for before, text in pairwise(texts_in(message)):
        if before.startswith("<command-") and [text] == words[-1:]:
            return " ".join(_COMMAND.findall(before)).strip()
    return words[-1] if words else attachment_in(message)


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
