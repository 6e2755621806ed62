"""opencode."""

import json
import re
from collections import OrderedDict
from pathlib import Path

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.requests import messages_of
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
    GEMINI,
    OPENAI,
    Plan,
    last_at,
    parse_settings,
    project_folders,
    settings_in,
)

_PROVIDERS = {  # their own URLs, and the variables of their keys
    "anthropic": (f"{ANTHROPIC}/v1", "ANTHROPIC_API_KEY"),
    "openai": (OPENAI, "OPENAI_API_KEY"),
    "google": (f"{GEMINI}/v1beta", "GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "opencode": ("https://opencode.ai/zen/v1",),
}
_CONTENT = "OPENCODE_CONFIG_CONTENT"
_INJECTED = (
    "<system-reminder>", "<task ", "<path>", "Called the Read tool with the following input",
    "Use the above message and context to generate a prompt", "What did we do so far?",
    "Continue if you have next steps, or stop", "Summarize the task tool output above",
    "The following tool was executed by the user", "The previous request exceeded the provider's",
)  # fmt: skip
_TOOLS_MEDIA = "Attached media from tool result:"
_QUOTED = re.compile(r'"((?:\\"|[^"])*+)"')
_FOLDER = re.compile(r"<env>\n  Working directory: (.{1,4096})")
_MOST_SUB_AGENTS = 10_000

_roots: OrderedDict[str, str] = OrderedDict()  # by a sub-agent's session, that of the person


def redirect(plan: Plan) -> None:
    """Point each provider in use at the proxy. opencode would offer any other that is named."""
    variables = plan.environment
    try:
        given = parse_settings(variables.get(_CONTENT, ""))
    except ValueError as error:
        raise SettingError(f"bad {_CONTENT}: {error}") from None
    layers = [*map(settings_in, _files(variables)), given]
    data = Path(variables.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    logins = {
        k: as_object(v).get("type") for k, v in settings_in(data / "opencode/auth.json").items()
    }
    named = {name for each in layers for name in as_object(each.get("provider"))} | logins.keys()
    named |= {prefix[1:] for prefix in plan.upstreams} | {"opencode"}
    named |= {name for name, (_, *keys) in _PROVIDERS.items() if any(map(variables.get, keys))}
    providers = given["provider"] = as_object(given.get("provider"))
    for name in sorted(filter(re.compile(r"[\w.-]+", re.ASCII).fullmatch, named)):
        url = plan.upstreams.get(f"/{name}") or _configured_url(name, layers, variables)
        if not url and "wellknown" not in logins.values():  # which could set a gateway from afar
            url = _PROVIDERS.get(name, [""])[0]
        # A subscription's calls go to a host of their own, and a "{" is for opencode to fill in.
        if url and "{" not in url and logins.get(name) != "oauth":
            base = plan.route(name, url, "/v1beta" if name == "google" else "/v1")
            entry = providers[name] = as_object(providers.get(name))
            entry["options"] = as_object(entry.get("options")) | {"baseURL": base}
    variables[_CONTENT] = json.dumps(given)
    redirected = ", ".join(prefix[1:] for prefix in plan.routes) or "none"
    plan.obstacle = f"add other providers than {redirected} with --upstream PROVIDER=URL"


def session_of(sent: RawRequest) -> str | None:
    own, parent = _sessions(sent)
    if own and parent:
        _roots[own] = _roots.get(parent, parent)
        if len(_roots) > _MOST_SUB_AGENTS:
            _roots.popitem(last=False)
    return own and _roots.get(own, own)


def hints_of(sent: RawRequest, request: Request) -> AgentHints:
    body, messages = as_object(request.body), messages_of(request.body)
    own, parent = _sessions(sent)
    folder = folder_in(system_of(body, messages[:4]), _FOLDER)
    return AgentHints(
        prompt=_prompt_in(unanswered(messages)),
        agent=SubAgent(own, None, parent if parent in _roots else None) if own and parent else None,
        is_side=not (folder or body.get("tools")),  # a title or a summary is told of neither
        folder=folder,
    )


def _sessions(sent: RawRequest) -> tuple[str | None, str | None]:
    return sent.header("x-opencode-session-id"), sent.header("x-opencode-parent-session-id")


def _prompt_in(message: Json) -> str | None:
    if _TOOLS_MEDIA in texts_in(message):
        return None
    texts = typed_in(message, _INJECTED)
    if not texts:
        return attachment_in(message)
    # `opencode run` puts quotes around an argument that has a space.
    quoted = _QUOTED.fullmatch(texts[0]) if " " in texts[0] else None
    return quoted[1].replace('\\"', '"') if quoted else texts[0]


def _files(variables: dict[str, str]) -> list[Path]:
    """Return opencode's settings files, the weakest first."""
    own = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    above = project_folders() or [*reversed(Path.cwd().parents), Path.cwd()]
    project = [] if variables.get("OPENCODE_DISABLE_PROJECT_CONFIG") else above
    hidden = [each / ".opencode" for each in (*reversed(project), Path.home())]
    hidden += map(Path, filter(None, [variables.get("OPENCODE_CONFIG_DIR")]))

    def within(*folders: Path) -> list[Path]:
        return [each / name for each in folders for name in ("opencode.json", "opencode.jsonc")]

    named = map(Path, filter(None, [variables.get("OPENCODE_CONFIG")]))
    return [own / "config.json", *within(own), *named, *within(*project, *hidden)]


def _configured_url(name: str, layers: list[Json], variables: dict[str, str]) -> str:
    url = last_at(layers, "provider", name, "options", "baseURL") or last_at(
        layers, "provider", name, "api"
    )
    if not url and name in ("anthropic", "openai"):
        url = variables.get(f"{name.upper()}_BASE_URL")
    return re.sub(r"\{env:(\w+)\}", lambda match: variables.get(match[1], ""), as_text(url))
