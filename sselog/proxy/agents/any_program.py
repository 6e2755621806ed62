"""Any other program, through the variables that the providers' SDKs read."""

import re
from pathlib import Path

from sselog.proxy.launch_plan import ANTHROPIC, GEMINI, OPENAI, Plan, project_folders, variables_in

_USUAL = {  # the variables, the provider's own URL, and the version that a base URL holds
    "anthropic": (["ANTHROPIC_BASE_URL"], ANTHROPIC, ""),
    "openai": (["OPENAI_BASE_URL", "OPENAI_API_BASE"], OPENAI, "/v1"),
    "gemini": (["GOOGLE_GEMINI_BASE_URL"], GEMINI, ""),
}
_DOTENV = (".env", ".env.local")


def redirect(plan: Plan) -> None:
    others = {
        prefix[1:]: ([re.sub(r"\W", "_", prefix[1:]).upper() + "_BASE_URL"], url, "")
        for prefix, url in plan.upstreams.items()
        if prefix
    }
    providers = others | _USUAL
    files = (each / name for each in project_folders() or [Path.cwd()] for name in _DOTENV)
    stored = {name: file for file in files for name, url in variables_in(file).items() if url}
    for provider, (names, own, version) in providers.items():
        given = {name: url for name in names if (url := plan.environment.get(name))}
        if not given:  # ours would beat the file's, and a gateway's key would go to the provider
            for name in filter(stored.__contains__, names):
                plan.refuse_unless_chosen(provider, stored[name], name)
        if plan.chosen(provider) or not given:
            given = dict.fromkeys(names, own)
        # Libraries differ in the name that they read, so each name keeps its own meaning.
        first = next(iter(given.values()))
        for name, url in given.items():
            route = provider if url == first else name.lower()
            plan.environment[name] = plan.route(route, url, version)
    # Vercel's SDK expects the version in the base URL, and Anthropic's own does not.
    anthropic = plan.routes["/anthropic"].removesuffix("/v1")
    plan.routes["/anthropic/v1"] = f"{anthropic}/v1"
    plan.routes["/anthropic/messages"] = f"{anthropic}/v1/messages"
    variables = ", ".join(names[0] for names, _, _ in providers.values())
    plan.obstacle = f"it must take its base URL from one of {variables}"
