"""Which requests go to a provider of models, and which of those cost nothing.

Whatever else is posted to a provider may be billed, so it is counted even if sselog cannot read it.

A provider is known by its host, or by the user agent of OpenAI's, Anthropic's, Google's or
Mistral's SDK. A call that is only counted has neither body stored, though a stream keeps its
events.
"""

import re

_HOST = re.compile(
    r"""https://(?:[\w-]+\.)*(?:
        api\.(?:anthropic|cohere|deepseek|groq|openai|voyageai)\.com
      | api\.(?:fireworks|mistral|perplexity|x)\.ai | api\.together\.xyz | openrouter\.ai
      | (?:openai|services\.ai)\.azure\.com
      | (?:generativelanguage|[\w-]*aiplatform(?:\.\w+\.rep)?)\.googleapis\.com
      | bedrock-(?:agent-)?runtime[\w.-]*\.amazonaws\.com
    )(?::443)?/""",
    re.VERBOSE,
)
# The makers' own SDKs speak their API even to a gateway.
_SDK = re.compile(r"\w*(?:OpenAI|Anthropic)\w*/Python|google-genai|mistral-client-python")
_RUNS_NO_MODEL = re.compile(
    r"""
    # Counting, and checks that are free.
      (?:count[-_]?|compute|input_)tokens | /(?:de)?tokenize$ | /moderations$ | /validate$
    # Asking about, stopping or putting away what was made earlier.
    | [/:](?:archive|cancel|fetchPredictOperation|hangup|pause|ping|reject)$
    # Storing things, and setting up what will run later.
    | /(?:assistants|chatkit|containers|credentials|environments|memory_stores|history_stores
        |oauth|organizations?|resources|skills|templates|tunnels|uploads?|user_profiles|vaults
        |vector_stores|voice_consents|voices|webhook_endpoints|webhooks)(?:[/:]|$)
    | /files(?:[/:]|$) | /auth_tokens | /client_secrets$ | ^(?:/v1)?/projects/[^/]+/(?!locations/)
    | /(?:agents|conversations|threads)(?:/(?!runs$|sessions$)[^/]+)?(?:/items|/messages.*)?$
    | /chat/completions/[^/]+$
    # What Claude Code tells its maker.
    | ^/api/(?!v\d)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_a_providers(url: str, user_agent: str) -> bool:
    return bool(_HOST.match(url) or _SDK.search(user_agent[:200]))


def may_be_billed(path: str) -> bool:
    """Return whether a POST to this path of a provider's may set a model to work."""
    return _RUNS_NO_MODEL.search(path.rstrip("/")) is None
