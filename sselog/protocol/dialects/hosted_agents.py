"""The event streams of agents that run at OpenAI or Anthropic. They end when the session is idle.

One stream spans many requests to models that its events do not name. So it has their tokens, added
up, and no model to price them by.
"""

from sselog.protocol.dialects.anthropic import AnthropicMessages
from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    call_pieces,
    describe_error,
    pieces,
)
from sselog.protocol.dialects.openai_responses import OpenAIResponses

_OPENAIS_PREFIX = "agent.session."
_ANTHROPICS_EVENTS = ("session.status_running", "span.model_request_start", "agent.message")


class OpenAIAgentSession(Dialect):
    name = "openai-agent-session"

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return as_text(data.get("type")).startswith(_OPENAIS_PREFIX)

    def feed(self, event: str, data: Json) -> list[Piece]:
        turn, item = as_object(data.get("turn")), as_object(data.get("item"))
        match kind := as_text(data.get("type")).removeprefix(_OPENAIS_PREFIX):
            case "turn.output_text.delta":
                return pieces("text", data.get("delta"))
            case "turn.reasoning_summary_text.delta":
                return pieces("reasoning", data.get("delta"))
            case "turn.item.done" if item.get("type") == "function_call":
                call_id = as_text(item.get("call_id"))
                return call_pieces(call_id, item.get("name"), call_id, item.get("arguments"))
            case "turn.completed" | "turn.failed" | "turn.cancelled":
                self.raw_usage = _added(self.raw_usage, data.get("usage") or turn.get("usage"))
                if not turn.get("subagent_id"):
                    why = describe_error(turn["error"]) if turn.get("error") else ""
                    self.end(kind.removeprefix("turn."), why)
            case "turn.created" if not turn.get("subagent_id"):
                self.ended = False
            case "requires_action" | "failed":
                self.end(kind)
            case "idle":
                self.ended = True
        return []

    def usage(self, raw: Json) -> Usage:
        return OpenAIResponses().usage(raw)


class AnthropicAgentSession(Dialect):
    name = "anthropic-agent-session"

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return data.get("type") in _ANTHROPICS_EVENTS and "processed_at" in data

    def feed(self, event: str, data: Json) -> list[Piece]:
        call_id = as_text(data.get("id"))
        match kind := data.get("type"):
            case "agent.message":
                blocks = as_objects(data.get("content"))
                return [piece for each in blocks for piece in pieces("text", each.get("text"))]
            case "agent.tool_use" | "agent.mcp_tool_use" | "agent.custom_tool_use":
                by_provider = kind != "agent.custom_tool_use"
                name, given = data.get("name"), data.get("input")
                return call_pieces(call_id, name, call_id, given, by_provider=by_provider)
            case "span.model_request_end":
                self.raw_usage = _added(self.raw_usage, data.get("model_usage"))
            case "session.status_running":
                self.ended = False
            case "session.status_idle":
                self.end(as_object(data.get("stop_reason")).get("type"))
        return []

    def usage(self, raw: Json) -> Usage:
        return AnthropicMessages().usage(raw)


def _added(so_far: Json | None, more: object) -> Json | None:
    """Add one report of usage to the sums so far, at any depth."""
    sums = dict(so_far or {})
    for key, value in as_object(more).items():
        if isinstance(value, dict):
            sums[key] = _added(as_object(sums.get(key)), value)
        elif (count := as_count(value)) is not None:
            sums[key] = (as_count(sums.get(key)) or 0) + count
    return sums or None
