"""Points Gemini CLI at the proxy, and reads what its requests say about themselves."""

import re
from itertools import takewhile
from pathlib import Path

from blake3 import blake3

from sselog.protocol.dialects.base import Json, as_object, as_objects
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.requests import messages_of, tool_results, unwrapped
from sselog.proxy.agents.texts import folder_in, texts_in, typed_in, unanswered
from sselog.proxy.launch_plan import GEMINI, Plan, last_at, settings_in, variables_in

CODE_ASSIST = "https://cloudcode-pa.googleapis.com"

_BASE_URL, _ENDPOINT = "GOOGLE_GEMINI_BASE_URL", "CODE_ASSIST_ENDPOINT"
_SESSION = re.compile(rb'"session_id": ?"([^"]*)"')
_INJECTED = (
    "<session_context>", "<loaded_context>", "<hook_context>", "<state_snapshot>", "[System: ",
    "System: ", "Here is the user's editor context", "Here is a summary of changes in the user's",
)  # fmt: skip
_NUDGE = "Please continue."
_FILES_FOLLOW = "\n--- Content from referenced files ---"
_FOLDER = re.compile(r"\*\*Workspace Directories:\*\*\n  - (.{1,4096})")


def redirect(plan: Plan) -> None:
    """Point Gemini CLI at the proxy. One variable serves a key, and another a Google login."""
    home = Path(plan.environment.get("GEMINI_CLI_HOME") or Path.home())
    variables = _variables_in_effect(plan, home)
    layers = [settings_in(folder / ".gemini/settings.json") for folder in (home, Path.cwd())]
    method = last_at(layers, "security", "auth", "selectedType")
    if method == "vertex-ai" or variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        plan.obstacle = "it is set to use Vertex AI, and such calls are not redirected"
    elif not method and (implied := _implied_method(variables)):
        plan.environment.setdefault("GEMINI_CLI_AUTH_OVERRIDE", implied)
    plan.environment |= {
        _BASE_URL: plan.route("gemini", variables.get(_BASE_URL) or GEMINI),
        _ENDPOINT: plan.route("code-assist", variables.get(_ENDPOINT) or CODE_ASSIST),
    }


def _variables_in_effect(plan: Plan, home: Path) -> dict[str, str]:
    """Return the environment, filled in from the nearest `.env` file as Gemini CLI does it."""
    folders = (Path.cwd(), *Path.cwd().parents, home)
    files = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
    file = next(filter(Path.is_file, files), None)
    if file is None:
        return dict(plan.environment)
    stored = variables_in(file)
    is_the_users_own = file.parent in (home, home / ".gemini")
    for provider, name in (("gemini", _BASE_URL), ("code-assist", _ENDPOINT)):
        takes_effect = stored.get(name) and name not in plan.environment
        if takes_effect and not is_the_users_own:
            plan.refuse_unless_chosen(provider, file, name)
    return stored | plan.environment


def session_of(sent: RawRequest) -> str | None:
    """Return the session of a request from Gemini CLI, or None for any other client's.

    Only a Google login's requests name one, at their end. The others give "".
    """
    if "geminicli" not in (sent.header("user-agent") or "").lower():
        return None
    named = _SESSION.findall((sent.content or b"")[-512:]) if "/v1internal:" in sent.url else []
    return named[-1].decode("ascii", "replace") if named else ""


def hints_of(sent: RawRequest, request: Request) -> AgentHints:
    body = unwrapped(request.body)
    messages = messages_of(body)
    prompt, folder = _prompt_in(unanswered(messages)), folder_in(messages[:1], _FOLDER)
    if not request.asks_to_stream:
        instruction = "".join(texts_in(as_object(body.get("systemInstruction"))))
        # A sub-agent's task is routed too, but with no history.
        is_routing = "Task Routing" in instruction[:200] and len(messages) > 1
        return AgentHints(
            is_side=True, precedes_prompt=is_routing and prompt is not None, folder=folder
        )
    tools = (
        f for t in as_objects(body.get("tools")) for f in as_objects(t.get("functionDeclarations"))
    )
    if messages and any(tool.get("name") == "complete_task" for tool in tools):
        # A sub-agent has no id, so its task stands for one.
        task = "".join(texts_in(messages[0])).encode(errors="replace")
        agent = SubAgent("a" + blake3(task).hexdigest()[:11])
        return AgentHints(prompt if len(messages) == 1 else None, agent=agent)
    return AgentHints(prompt, folder=folder)


def _implied_method(variables: dict[str, str]) -> str | None:
    """Return the login that its variables imply. Given a base URL, it no longer infers one."""
    if variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        return None
    if variables.get("GEMINI_API_KEY"):
        return "gemini-api-key"
    on_a_cloud = "true" in map(variables.get, ("CLOUD_SHELL", "GEMINI_CLI_USE_COMPUTE_ADC"))
    return "compute-default-credentials" if on_a_cloud else None


def _prompt_in(message: Json) -> str | None:
    texts = [*takewhile(lambda text: text != _FILES_FOLLOW, typed_in(message, _INJECTED))]
    return None if not texts or texts[-1] == _NUDGE or tool_results([message]) else texts[-1]
