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
    """The part of a path that says what is asked for, without a gateway's or version's prefix."""
    path = path.rstrip("/")
    if at_bedrock := _BEDROCKS_PATH.search(path):
        return at_bedrock[0]
    ending = _ending_of(path)
    model = _MODEL_IN_PATH.search(path)
    return (f"/models/{model[1]}" if model else "") + ending if ending else path


def _ending_of(path: str) -> str:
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
    """Bedrock has endpoints of their own for streams, and Ollama streams unless told not to."""
    ending = _ending_of(path)
    if _ENDPOINTS.get(ending) == OLLAMA:
        return as_object(body).get("stream") is None
    return ending.endswith("-stream")


def is_model_call(path: str, body: Any) -> bool:
    """Chat services, forms and others use the same words in their paths, so the body decides."""
    ending, given = _ending_of(path), as_object(body)
    has_model = bool(as_text(given.get("model")))
    is_deployed = has_model or "/deployments/" in path  # Azure names the model there
    has_roles = any("role" in message for message in as_objects(given.get("messages")))
    match ending:
        case "/chat/completions":  # a local server needs no model
            return has_roles or (is_deployed and "messages" in given)
        case "/completions" if "agent_id" in given:  # Mistral's
            return has_roles
        case "/completions":
            is_openais = is_deployed or path.rstrip("/").endswith("/v1/completions")
            return "prompt" in given and is_openais
        case "/responses" | "/responses/compact":
            stored = as_text(as_object(given.get("prompt")).get("id"))
            goes_on = as_text(given.get("previous_response_id"))
            asks = not given.keys().isdisjoint(("input", "instructions", "conversation", "prompt"))
            return (has_model and asks) or stored.startswith("pmpt_") or bool(goes_on)
        case "/messages" | "/v2/chat" | "/api/chat":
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
        case "/api/generate":
            return has_model and bool(given.get("prompt"))
        case "/conversations":
            is_named = has_model or "agent_id" in given or bool(_IN_A_CONVERSATION.search(path))
            return is_named and "inputs" in given
        case "/decisions":
            return has_model and "questions" in given
        case "/rerank":
            return "query" in given and "documents" in given
        case "/ocr":
            return has_model and "document" in given
    return bool(ending)


def bedrock_model_in(path: str) -> str | None:
    """Return the id, profile or ARN that a call to Bedrock names."""
    named = _BEDROCKS_PATH.search(path)
    return unquote(named[1]) if named else None


def is_old_cohere(body: Json) -> bool:
    has_sign = not body.keys().isdisjoint(("model", "chat_history", "preamble"))
    return has_sign and isinstance(body.get("message"), str)
