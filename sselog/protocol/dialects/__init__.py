"""Follows a stream's events, in whichever provider's dialect they turn out to be.

What users may notice of particular dialects:

- Bedrock's binary frames and Ollama's lines are stored as events. The frames need botocore, also in
  the proxy. Without it, such a stream's outcome is `unknown`.
- `bedrock-text` covers Llama, Titan and Mistral, and `openai-chat` covers legacy completions too.
- `requests="full"` keeps the media that a single task has in JSON, and raw speech that fits
  `max_event_bytes`, but never an upload.
- An embedding, a rerank, a transcription or an OCR call is a side call of the prompt that follows
  it. Speech is a side call of the turn before it.
- A background response counts in the first session that finds it finished. If another process
  fetches it in another session, it counts there too. Each poll is a stream.
- An agent session has tokens but no cost, because its events do not name the models.
- Anthropic's tokens include compaction, advisors and fallback models. Cohere's are the billed ones.
- `a2a` and `vercel-ai` report no tokens. In `vercel-ai`, a cut-off answer that ends with `other`
  counts as complete.
- Citations are in the log, but not in transcripts. `<think>` tags stay in an answer's text.
"""

from typing import Any

from sselog.format import TASK_COMPLETE, TURN_COMPLETED, parse_json
from sselog.protocol.dialects.a2a import A2A
from sselog.protocol.dialects.ag_ui import AgUi
from sselog.protocol.dialects.anthropic import AnthropicMessages
from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_object,
    as_objects,
    as_text,
    describe_error,
)
from sselog.protocol.dialects.bedrock import BedrockConverse, BedrockText
from sselog.protocol.dialects.cohere import Cohere
from sselog.protocol.dialects.embeddings import Embeddings
from sselog.protocol.dialects.gemini import Gemini
from sselog.protocol.dialects.gemini_interactions import GeminiInteractions
from sselog.protocol.dialects.hosted_agents import AnthropicAgentSession, OpenAIAgentSession
from sselog.protocol.dialects.mistral import MistralConversation
from sselog.protocol.dialects.ollama import Ollama
from sselog.protocol.dialects.openai_chat import OpenAIChat
from sselog.protocol.dialects.openai_responses import OpenAIResponses
from sselog.protocol.dialects.tasks import TASKS
from sselog.protocol.dialects.vercel import VercelAi

DIALECTS: tuple[type[Dialect], ...] = (
    OpenAIChat, AnthropicMessages, OpenAIResponses, Embeddings, Gemini, Cohere,
    GeminiInteractions, BedrockConverse, BedrockText, Ollama, MistralConversation,
    OpenAIAgentSession, AnthropicAgentSession, AgUi, VercelAi, A2A, *TASKS,
)  # fmt: skip
_TASKS_BY_NAME = {task.name: task for task in TASKS}
_DETECTION_TRIES = 256
_ERROR_CHUNK_KEYS = frozenset({"error", "error_type", "id", "request_id"})


def event_name(field: str, data: Any) -> str:
    """Name an event by its `event:` field, else by its `type` or `object`, else `message`."""
    if not field and isinstance(data, dict):
        field = as_text(data.get("type")) or as_text(data.get("object"))
    return field or "message"


def events_of(body: Any) -> list[Json]:
    """Return the events that say the same as a response that did not stream."""
    return _as_stream(body)[1]


def _as_stream(body: Any) -> tuple[type[Dialect], list[Json]]:
    if not isinstance(body, dict):
        return Dialect, as_objects(body)  # Gemini's chunks, where SSE was not asked for
    for candidate in DIALECTS:
        if events := candidate.events_of(body):
            return candidate, events
    return Dialect, [body]


class Interpreter:
    """Finds out a stream's dialect and reads its events. `dialect` holds what they have said."""

    def __init__(self) -> None:
        self.dialect = Dialect()
        self._tries_left = _DETECTION_TRIES

    @property
    def usage(self) -> Usage | None:
        raw = self.dialect.raw_usage
        return self.dialect.usage(raw) if raw else None

    def feed(self, event: str, text: str) -> list[Piece]:
        """Return the content that one event adds. No input raises."""
        return self.feed_parsed(event, parse_json(text, text))

    def feed_parsed(self, event: str, data: Any) -> list[Piece]:
        """Do as `feed`, for data that is parsed already. Data that is not JSON is text."""
        dialect = self.dialect
        if not isinstance(data, dict):
            if isinstance(data, str) and data.strip() == "[DONE]":
                dialect.ended |= dialect.name is None or dialect.ends_with_done
            elif event == "error":
                dialect.error = dialect.error or describe_error(data)
            return []
        if dialect.name is None:
            dialect = self.dialect = self._detect(event, data)
        try:
            if (
                event == "error"
                or data.get("type") == "error"
                or ("object" in data and data["object"] == "error")
                or ("error" in data and self._has_error(data))
            ):
                dialect.error = dialect.error or describe_error(data.get("error") or data)
            return dialect.feed(event, data)
        except RecursionError:  # a value too deep to write as text
            return []

    def feed_lines(self, text: str) -> list[Piece]:
        """Read lines of JSON, which version 1 of Cohere's chat sends in place of SSE."""
        lines = (line for line in text.split("\n") if line.startswith("{"))
        return [piece for line in lines for piece in self.feed("", line)]

    def feed_body(self, body: Any, expected: str | None = None) -> list[Piece]:
        """Return the content of a response that did not stream. No input raises.

        `expected` is the dialect of the request's path, if that is known.
        """
        if expected in _TASKS_BY_NAME and isinstance(body, dict):
            known: type[Dialect] = _TASKS_BY_NAME[expected]
            events = [body]
        else:
            known, events = _as_stream(body)
        self.dialect = known()
        self.dialect.error = _failure_in(as_object(body))
        found = [piece for event in events for piece in self.feed_parsed("", event)]
        if isinstance(body, dict):
            dialect = self.dialect
            if dialect.name and not (found or dialect.ended or dialect.stop_reason):
                dialect.error = dialect.error or "the response holds no answer"
            dialect.ended = True
        return found

    def _has_error(self, data: dict[str, Any]) -> bool:
        """Outside the known dialects, an `error` key counts only in a chunk with no content."""
        if not data["error"]:
            return False
        if self.dialect.name is None:
            return data.keys() <= _ERROR_CHUNK_KEYS
        return self.dialect.is_failure(data)

    def _detect(self, event: str, data: dict[str, Any]) -> Dialect:
        self._tries_left -= 1
        for candidate in DIALECTS if self._tries_left >= 0 else ():
            if candidate.recognises(event, data):
                found = candidate()
                found.error = self.dialect.error
                return found
        # An MCP client stops reading at its JSON-RPC response, which is no early exit.
        answered = "jsonrpc" in data and ("result" in data or "error" in data)
        self.dialect.ended |= answered or event in (TURN_COMPLETED, TASK_COMPLETE)
        if answered and data.get("error"):
            self.dialect.error = describe_error(data["error"])
        return self.dialect


def _failure_in(body: Json) -> str | None:
    """Return the error in a response's body. Some gateways send one with the status 200."""
    error = body.get("error") or (body.get("success") is False and body)
    return describe_error(error) if error else None
