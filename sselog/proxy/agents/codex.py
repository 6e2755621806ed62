"""Points Codex at the proxy, and reads what its requests say about themselves."""

import re
import tomllib
from itertools import takewhile
from pathlib import Path

from sselog.format import parse_json
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.requests import messages_of, new_messages
from sselog.proxy.agents.texts import attachment_in, folder_in, texts_in, typed_in
from sselog.proxy.launch_plan import OPENAI, Plan, last_at, settings_in

CHATGPT = "https://chatgpt.com/backend-api/codex"

_METADATA = "x-codex-turn-metadata"
_ABORTED = "<turn_aborted>"
_INJECTED = (
    "<environment_context>", "# AGENTS.md instructions", "<user_instructions>", _ABORTED,
    "<user_shell_command>", "<subagent_notification>", "<skill>", "<image", "</image>",
    "Side conversation boundary.", "<user_action>",
)  # fmt: skip
_FOLDER = re.compile(r"\A<environment_context>.{0,200}?<cwd>([^\n]{1,4096})</cwd>", re.DOTALL)
_BACKGROUND_WORK = re.compile(r'"thread_source": ?"\w{0,32}(?:title|memory|guardian)')

_latest_session = ""


def redirect(plan: Plan) -> None:
    """Point Codex at the proxy with `-c`, which beats its files. No variable does that."""
    home = Path(plan.environment.get("CODEX_HOME") or Path.home() / ".codex")
    flags = plan.values_of("-c", "--config")
    layers = _layers_of_settings(plan, home, [*map(_override, flags.values())])
    provider = as_text(last_at(layers, "model_provider")) or "openai"
    if provider == "openai":
        key, url = "openai_base_url", last_at(layers, "openai_base_url") or _own_url(plan, home)
    else:
        key = f"model_providers.{provider}.base_url"
        url = last_at(layers, "model_providers", provider, "base_url")
    if not url or "--oss" in plan.command:
        plan.obstacle = "its settings give no base_url for the provider that it uses"
        return
    # Beside the user's own, since those after a subcommand replace those before it.
    at = max(flags, default=0) + 1
    plan.command[at:at] = ["-c", f'{key}="{plan.route(provider, str(url), "/v1")}"']
    # It may have a key after all, in a keyring or still to be typed.
    if plan.routes[f"/{provider}"] == CHATGPT:
        plan.key_routes[f"/{provider}"] = OPENAI


def _layers_of_settings(plan: Plan, home: Path, given: list[Json]) -> list[Json]:
    """Return Codex's settings from the weakest to the strongest, which are the `given` ones."""
    files = [settings_in(Path("/etc/codex/config.toml"))]
    if "--ignore-user-config" not in plan.command:
        files.append(settings_in(home / "config.toml"))
    profiles = [last_at(files + given, "profile"), *plan.values_of("-p", "--profile").values()]
    if profile := as_text(profiles[-1]):
        files += [last_at(files, "profiles", profile), settings_in(home / f"{profile}.config.toml")]
    return files + given


def session_of(sent: RawRequest) -> str | None:
    """Return the session of a request from Codex, or None for any other client's.

    Background work, such as a title, has a session of its own and does not say which one it is for.
    So it is given the latest.
    """
    global _latest_session
    if not any(name.lower().startswith("x-codex-") for name, _ in sent.headers):
        return None
    if not _is_background_work(sent):
        _latest_session = sent.header("session-id") or ""
    return _latest_session


def hints_of(sent: RawRequest, request: Request) -> AgentHints:
    body, messages = as_object(request.body), messages_of(request.body)
    facts, items = _metadata_of(sent, body), new_messages(messages)
    agent, compaction = _sub_agent_in(sent, facts), as_object(facts.get("compaction"))
    kind = facts.get("request_kind", "turn")
    is_a_warm_up = kind == "prewarm" or body.get("generate") is False
    is_a_turn = kind == "turn" and not request.path.endswith("/compact")
    hints = AgentHints(
        prompt=_prompt_in(items, is_task=agent is not None),
        turn=as_text(facts.get("root_turn_id") or facts.get("turn_id")) or None,
        agent=agent,
        is_side=is_a_warm_up or not is_a_turn or _is_background_work(sent),
        precedes_prompt=compaction.get("phase") == "pre_turn",
        folder=folder_in(messages, _FOLDER),
        is_a_warm_up=is_a_warm_up,
    )
    if compaction.get("trigger") == "manual" and not is_a_warm_up:
        return hints._replace(prompt="/compact", is_side=False, stands_apart=True)
    if facts.get("subagent_kind") == "review":  # Only the person's command starts this sub-agent.
        return hints._replace(prompt=hints.prompt and f"/review {hints.prompt}", agent=None)
    if hints.is_side or hints.agent:
        return hints
    texts = [text for item in items for text in texts_in(item)]
    interrupted = any(text.lstrip().startswith(_ABORTED) for text in texts)
    return hints._replace(typed=_typed_last(items), follows_an_interrupt=interrupted)


def _metadata_of(sent: RawRequest, body: Json) -> Json:
    """Return what Codex says of a request. A WebSocket's headers are only about its first."""
    in_body = as_text(as_object(body.get("client_metadata")).get(_METADATA))
    return as_object(parse_json(in_body or sent.header(_METADATA) or "{}"))


def _sub_agent_in(sent: RawRequest, facts: Json) -> SubAgent | None:
    thread, parent = as_text(facts.get("thread_id")), as_text(facts.get("parent_thread_id"))
    if not parent:
        return None
    name = as_text(facts.get("agent_name")).removeprefix("/root").rpartition("/")[2]
    is_nested = parent != sent.header("session-id")
    return SubAgent(thread, name or sent.header("x-openai-subagent"), parent if is_nested else None)


def _is_background_work(sent: RawRequest) -> bool:
    return _BACKGROUND_WORK.search(sent.header(_METADATA) or "") is not None


def _prompt_in(items: list[Json], *, is_task: bool) -> str | None:
    for item in reversed(items):
        if is_task and item.get("type") == "agent_message":
            last = (as_objects(item.get("content")) or [{}])[-1]
            return as_text(last.get("encrypted_content", last.get("text"))) or None
        if words := _words_in(item):
            return words
    return None


def _typed_last(items: list[Json]) -> tuple[str, ...]:
    """Return the person's messages with which a request ends. A compaction keeps older ones."""
    latest = takewhile(lambda item: item.get("role") == "user", reversed(items))
    return tuple(filter(None, map(_words_in, latest)))[::-1]


def _words_in(item: Json) -> str | None:
    """Return the text of an item that the person has written, or None for any other."""
    marks = as_object(item.get("internal_chat_message_metadata_passthrough"))
    origins = as_objects(marks.get("content_item_metadata"))
    is_own = origins and all(last_at([o], "provenance", "type") != "user" for o in origins)
    if item.get("role") != "user" or is_own:
        return None
    return "\n".join(typed_in(item, _INJECTED)) or attachment_in(item)


def _own_url(plan: Plan, home: Path) -> str:
    """Return where Codex would call by itself. With no key in sight, that is ChatGPT."""
    login = settings_in(home / "auth.json")
    has_key = login.get("OPENAI_API_KEY") and login.get("auth_mode", "apikey") == "apikey"
    return OPENAI if has_key or plan.environment.get("CODEX_API_KEY") else CHATGPT


def _override(option: str) -> Json:
    """Parse the `KEY=VALUE` of a `-c` option. A value that is no TOML is text."""
    key, _, value = option.partition("=")
    for line in (option, f"{key}='''{value.strip()}'''"):
        try:
            return tomllib.loads(line)
        except ValueError:
            continue
    return {}
