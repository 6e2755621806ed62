"""Any other program, through the variables that the providers' SDKs read."""

import re

from sselog.proxy.launch_plan import ANTHROPIC, GEMINI, OPENAI, Plan

_USUAL = {  # the variables, the provider's own URL, and the version that a base URL holds
    "anthropic": (["ANTHROPIC_BASE_URL"], ANTHROPIC, ""),
    "openai": (["OPENAI_BASE_URL", "OPENAI_API_BASE"], OPENAI, "/v1"),
    "gemini": (["GOOGLE_GEMINI_BASE_URL"], GEMINI, ""),
}


def redirect(plan: Plan) -> None:
    others = {
        prefix[1:]: ([re.sub(r"\W", "_", prefix[1:]).upper() + "_BASE_URL"], url, "")
        for prefix, url in plan.upstreams.items()
        if prefix
    }
    providers = others | _USUAL
    for provider, (names, own, version) in providers.items():
        configured = next(filter(None, map(plan.environment.get, names)), own)
        plan.environment |= dict.fromkeys(names, plan.route(provider, configured, version))
    # Vercel's SDK expects the version in the base URL, and Anthropic's own does not.
    anthropic = plan.routes["/anthropic"].removesuffix("/v1")
    plan.routes["/anthropic/v1"] = f"{anthropic}/v1"
    plan.routes["/anthropic/messages"] = f"{anthropic}/v1/messages"
    variables = ", ".join(names[0] for names, _, _ in providers.values())
    plan.obstacle = f"it must take its base URL from one of {variables}"
