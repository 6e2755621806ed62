"""What a request's path says: whether it calls a model, which one, and in which dialect."""

import re
from typing import Any
from urllib.parse import unquote

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text

EMBEDDINGS, RERANK, IMAGES, SPEECH = "embeddings", "rerank", "images", "speech"
TRANSCRIPTION, OCR, OLLAMA, BEDROCK = "transcription", "ocr", "ollama", "bedrock-converse"
OTHER = "other"  # the dialect of a call to a provider's endpoint that sselog does not know

# Nobody prompts these. The first kind prepares for a prompt, and speech follows an answer.
BEFORE_A_PROMPT = (EMBEDDINGS, RERANK, TRANSCRIPTION, OCR)
WITHOUT_A_PROMPT = (*BEFORE_A_PROMPT, SPEECH, OTHER)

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
    "/converse": BEDROCK,
    "/converse-stream": BEDROCK,
    "/invoke": BEDROCK,
    "/invoke-with-response-stream": BEDROCK,
    "/api/chat": OLLAMA,
    "/api/generate": OLLAMA,
    "/conversations": "mistral-conversations",
    "/decisions": "decisions",
    "/rerank": RERANK,
    "/images/generations": IMAGES,
    "/images/edits": IMAGES,
    "/images/variations": IMAGES,
    "/audio/speech": SPEECH,
    "/audio/transcriptions": TRANSCRIPTION,
    "/audio/translations": TRANSCRIPTION,
    "/ocr": OCR,
}
_ENDINGS = tuple(_ENDPOINTS)
# At Vertex AI and Bedrock one endpoint serves many kinds of model, so the name tells the task.
_TASKS_BY_NAME = {
    EMBEDDINGS: re.compile(r"embed"),
    RERANK: re.compile(r"rerank"),
    IMAGES: re.compile(r"imagen|titan-image|nova-canvas|stability\.|virtual-try-on"),
}
_IN_A_CONVERSATION = re.compile(r"/v1/conversations/[^/]+(?:/restart)?$")
_ANSWER_BY_ID = re.compile(r"/(?:responses|interactions)/([^/]+)$")
_EMBEDDED_KEYS = ("input", "inputs", "texts", "images", "prompt")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_BEDROCKS_PATH = re.compile(
    r"/model/([^/]+)/(?:converse|invoke)(?:-stream|-with-response-stream)?$"
)


def dialect_of(path: str) -> str | None:
    ending = _ending_of(path)
    if ending in (":predict", "/invoke"):
        return _task_named_in(path) or _ENDPOINTS[ending]
    return _ENDPOINTS.get(ending)


def endpoint_of(path: str) -> str:
    """Return the part of a path that says what is asked for, without a gateway's prefix."""
    path = path.rstrip("/")
    if at_bedrock := _BEDROCKS_PATH.search(path):
        return at_bedrock[0]
    ending = _ending_of(path)
    if not ending:
        return path
    model = _MODEL_IN_PATH.search(path)
    return f"/models/{model[1]}{ending}" if model else ending


def _ending_of(path: str) -> str:
    """Return the key of `_ENDPOINTS` that a path stands for, or "" if there is none."""
    path = path.rstrip("/")
    if not path.endswith(_ENDINGS):
        return "/conversations" if _IN_A_CONVERSATION.search(path) else ""
    ending = next(end for end in _ENDINGS if path.endswith(end))
    if ending == ":predict":
        return ending if _task_named_in(path) else ""
    if _ENDPOINTS[ending] == BEDROCK:
        return ending if _BEDROCKS_PATH.search(path) else ""
    return "" if path.endswith("/count-tokens:rawPredict") else ending


def _task_named_in(path: str) -> str | None:
    name = model_of(path, None) or ""
    return next((task for task, named in _TASKS_BY_NAME.items() if named.search(name)), None)


def model_of(path: str, body: Any) -> str | None:
    in_path = _MODEL_IN_PATH.search(path)
    named = as_text(as_object(body).get("model"))
    return named or (in_path[1] if in_path else bedrock_model_in(path))


def answer_named_in(path: str) -> str | None:
    """Return the id of the response that a GET of this path fetches."""
    named = _ANSWER_BY_ID.search(path)
    return named[1] if named else None


def streams_unasked(path: str, body: Any) -> bool:
    """Return whether the answer streams though the body does not ask for that.

    Bedrock has endpoints of their own for streams, and Ollama streams unless it is told not to.
    """
    ending = _ending_of(path)
    if _ENDPOINTS.get(ending) == OLLAMA:
        return as_object(body).get("stream") is None
    return ending.endswith("-stream")


def is_model_call(path: str, body: Any) -> bool:
    """Return whether a POST with this path and body calls a model.

    Chat services, forms and others use the same words in their paths, so the body decides.
    """
    ending, given = _ending_of(path), as_object(body)
    match ending:
        case "/chat/completions":  # A local server needs no model.
            return _has_roles(given) or (_is_deployed(path, given) and "messages" in given)
        case "/completions":
            return _is_a_completion(path, given)
        case "/responses" | "/responses/compact":
            return _asks_for_a_response(given)
        case "/messages" | "/v2/chat" | "/api/chat":
            return _has_model(given) and _has_roles(given)
        case ":rawPredict" | ":streamRawPredict":  # These serve other kinds of model too.
            return _has_roles(given)
        case "/v1/chat":
            return is_old_cohere(given)
        case "/interactions":
            return _is_an_interaction(path, given)
        case "/embeddings":
            return _is_deployed(path, given) and _has_any(given, *_EMBEDDED_KEYS)
        case "/embed":
            return _has_model(given) and _has_any(given, *_EMBEDDED_KEYS)
        case "/api/generate":
            return _has_model(given) and bool(given.get("prompt"))
        case "/conversations":
            return _is_for_a_mistral_conversation(path, given)
        case "/decisions":
            return _has_model(given) and "questions" in given
        case "/rerank":
            return given.keys() >= {"query", "documents"}
        case "/ocr":
            return _has_model(given) and "document" in given
    return bool(ending)


def _is_a_completion(path: str, body: Json) -> bool:
    if "agent_id" in body:  # Mistral's agents take messages here.
        return _has_roles(body)
    is_openais = _is_deployed(path, body) or path.rstrip("/").endswith("/v1/completions")
    return is_openais and "prompt" in body


def _asks_for_a_response(body: Json) -> bool:
    if _has_model(body) and _has_any(body, "input", "instructions", "conversation", "prompt"):
        return True
    # A stored prompt or an earlier response can supply the model.
    stored_prompt = as_text(as_object(body.get("prompt")).get("id"))
    return stored_prompt.startswith("pmpt_") or bool(as_text(body.get("previous_response_id")))


def _is_an_interaction(path: str, body: Json) -> bool:
    if not _has_any(body, "input", "previous_interaction_id"):
        return False
    names_an_agent = "/v1" in path and bool(as_text(body.get("agent")))
    return _has_model(body) or names_an_agent


def _is_for_a_mistral_conversation(path: str, body: Json) -> bool:
    if "inputs" not in body:
        return False
    return _has_model(body) or "agent_id" in body or bool(_IN_A_CONVERSATION.search(path))


def _has_model(body: Json) -> bool:
    return bool(as_text(body.get("model")))


def _is_deployed(path: str, body: Json) -> bool:
    """Return whether the body names a model, or the path does, as at Azure."""
    return _has_model(body) or "/deployments/" in path


def _has_roles(body: Json) -> bool:
    return any("role" in message for message in as_objects(body.get("messages")))


def _has_any(body: Json, *keys: str) -> bool:
    return not body.keys().isdisjoint(keys)


def bedrock_model_in(path: str) -> str | None:
    """Return the id, profile or ARN that a call to Bedrock names."""
    named = _BEDROCKS_PATH.search(path)
    return unquote(named[1]) if named else None


def is_old_cohere(body: Json) -> bool:
    """Return whether a body has the form of version 1 of Cohere's chat."""
    has_sign = _has_any(body, "model", "chat_history", "preamble")
    return has_sign and isinstance(body.get("message"), str)
