"""What a request's path says: whether it calls a model, which one, and in which dialect."""

import re
from typing import Any
from urllib.parse import unquote

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text

OTHER = "other"  # the dialect of a call to a provider's endpoint that sselog does not know
EMBEDDINGS = "embeddings"

_ENDPOINTS = {
    "/chat/completions": "openai-chat",
    "/completions": "openai-chat",
    "/responses": "openai-responses",
    "/responses/compact": "openai-responses",
    "/messages": "anthropic-messages",
    ":streamRawPredict": "anthropic-messages",
    ":rawPredict": "anthropic-messages",
    ":streamGenerateContent": "gemini",
    ":generateContent": "gemini",
    "/interactions": "gemini-interactions",
    "/v1/chat": "cohere",
    "/v2/chat": "cohere",
    "/embeddings": EMBEDDINGS,
    "/embed": EMBEDDINGS,
    ":embedContent": EMBEDDINGS,
    ":batchEmbedContents": EMBEDDINGS,
    ":predict": EMBEDDINGS,
}
_ENDINGS = tuple(_ENDPOINTS)
_EMBEDDING_MODEL = re.compile(r"/models/[^/]{0,64}embed")
_EMBEDDED_KEYS = ("input", "inputs", "texts", "images", "prompt")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_BEDROCKS_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[a-z-]*$")


def dialect_of(path: str) -> str | None:
    return _ENDPOINTS.get(_ending_of(path))


def endpoint_of(path: str) -> str:
    """The part of a path that says what is asked for, without a gateway's or version's prefix."""
    path = path.rstrip("/")
    ending = _ending_of(path)
    model = _MODEL_IN_PATH.search(path)
    return (f"/models/{model[1]}" if model else "") + ending if ending else path


def _ending_of(path: str) -> str:
    path = path.rstrip("/")
    if not path.endswith(_ENDINGS) or path.endswith("/count-tokens:rawPredict"):
        return ""
    ending = next(end for end in _ENDINGS if path.endswith(end))
    return "" if ending == ":predict" and not _EMBEDDING_MODEL.search(path) else ending


def model_of(path: str, body: Any) -> str | None:
    in_path = _MODEL_IN_PATH.search(path)
    return as_text(as_object(body).get("model")) or (in_path[1] if in_path else None)


def is_model_call(path: str, body: Any) -> bool:
    """Chat services, forms and others use the same words in their paths, so the body decides."""
    ending, given = _ending_of(path), as_object(body)
    has_model = bool(as_text(given.get("model")))
    is_deployed = has_model or "/deployments/" in path  # Azure names the model there
    has_roles = any("role" in message for message in as_objects(given.get("messages")))
    match ending:
        case "/chat/completions":  # a local server needs no model
            return has_roles or (is_deployed and "messages" in given)
        case "/completions":
            is_openais = is_deployed or path.rstrip("/").endswith("/v1/completions")
            return "prompt" in given and is_openais
        case "/responses" | "/responses/compact":
            stored = as_text(as_object(given.get("prompt")).get("id"))
            goes_on = as_text(given.get("previous_response_id"))
            asks = not given.keys().isdisjoint(("input", "instructions", "conversation", "prompt"))
            return (has_model and asks) or stored.startswith("pmpt_") or bool(goes_on)
        case "/messages" | "/v2/chat":
            return has_model and has_roles
        case ":rawPredict" | ":streamRawPredict":  # also of models that are no language models
            return has_roles
        case "/v1/chat":
            return is_old_cohere(given)
        case "/interactions":
            asks = "input" in given or "previous_interaction_id" in given
            return asks and (has_model or ("/v1" in path and bool(as_text(given.get("agent")))))
        case "/embeddings" | "/embed":
            is_named = has_model if ending == "/embed" else is_deployed
            return is_named and not given.keys().isdisjoint(_EMBEDDED_KEYS)
    return bool(ending)


def bedrock_model_in(path: str) -> str | None:
    """Return the id, profile or ARN that a call to Bedrock names."""
    named = _BEDROCKS_PATH.search(path)
    return unquote(named[1]) if named else None


def is_old_cohere(body: Json) -> bool:
    has_sign = not body.keys().isdisjoint(("model", "chat_history", "preamble"))
    return has_sign and isinstance(body.get("message"), str)
