"""Gemini Interactions. Ends with `interaction.completed`, or with a status that is final.

An answer is a list of steps. Each starts with what is known of it, and deltas add the rest.
"""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Kind,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    call_pieces,
    describe_error,
    json_text,
    merged,
    pieces,
    remember,
    total,
)
from sselog.protocol.dialects.gemini import billed_searches
from sselog.protocol.dialects.stop_reasons import OUTCOMES

_RUNNING = ("", "queued", "in_progress")


class GeminiInteractions(Dialect):
    name = "gemini-interactions"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[str, Json] = {}  # the type and the ids of each, by its index

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        kind = as_text(data.get("event_type"))
        if kind.startswith("interaction."):
            given = as_object(data.get("interaction"))
            return _is_interaction(given) or as_text((given or data).get("status")) in OUTCOMES
        part = as_object(data.get("step") or data.get("delta"))
        return kind in ("step.start", "step.delta") and "index" in data and "type" in part

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        is_one = _is_interaction(body)
        return [{"event_type": "interaction.completed", "interaction": body}] if is_one else []

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind, index = data.get("event_type"), data.get("index")
        if "metadata" in data:
            self._note_usage(as_object(data["metadata"]).get("total_usage"))
        # Until steps came, the API sent the same deltas for a flat list of contents.
        if kind in ("step.delta", "content.delta"):
            delta = as_object(data.get("delta"))
            if not self.wants_content and delta.get("type") == "text":
                self.measure(delta.get("text"))
                return []
            return self._content(str(index), delta)
        if kind in ("step.start", "content.start"):
            return self._start(str(index), as_object(data.get("step") or data.get("content")))
        return self._update(kind, data)

    def _update(self, kind: object, data: Json) -> list[Piece]:
        """Take an event about the whole interaction. Its steps count only if none has streamed."""
        interaction = as_object(data.get("interaction")) or data
        self.note(interaction)
        self.response_id = as_text(data.get("interaction_id")) or self.response_id
        self._note_usage(interaction.get("usage"))
        for error in as_objects(interaction.get("errors"))[:1]:
            self.error = self.error or describe_error(error)
        is_last = kind in ("interaction.completed", "interaction.complete")
        if is_last or as_text(interaction.get("status")) not in _RUNNING:
            self.end(interaction.get("status"))
        if not is_last or self._steps:
            return []
        steps = as_objects(interaction.get("steps") or interaction.get("outputs"))
        return [piece for at, step in enumerate(steps) for piece in self._start(str(at), step)]

    def usage(self, raw: Json) -> Usage:
        thoughts = as_count(raw.get("total_thought_tokens"))
        return Usage(
            input_tokens=total(raw.get("total_input_tokens"), raw.get("total_tool_use_tokens")),
            output_tokens=total(raw.get("total_output_tokens"), thoughts),
            cache_read_tokens=as_count(raw.get("total_cached_tokens")),
            cache_write_tokens=None,
            reasoning_tokens=thoughts,
        )

    def _note_usage(self, usage: object) -> None:
        self.raw_usage = merged(self.raw_usage, as_object(usage)) or None
        for tool in as_objects(as_object(usage).get("grounding_tool_count")):
            if tool.get("type") == "google_search":
                self.billed_tools = billed_searches(self.model, as_count(tool.get("count")) or 0)

    def _start(self, index: str, step: Json) -> list[Piece]:
        remember(self._steps, index, {key: step.get(key) for key in ("type", "id", "call_id")})
        if step.get("error"):
            self.error = self.error or describe_error(step["error"])
        return self._content(index, step)

    def _content(self, index: str, given: Json) -> list[Piece]:
        """Return the content of a step, or of a delta for the step at this index."""
        step = self._steps.get(index, given)
        kind = as_text(step.get("type"))
        if kind.endswith("_call"):
            return _call_in(given, step, index)
        if kind.endswith("_result") and kind != "function_result" and given.get("result"):
            call_id = as_text(given.get("call_id") or step.get("call_id"))
            return [Piece("result", json_text(given["result"]), call_id, by_provider=True)]
        if kind.endswith("_input"):
            return []
        inner = given.get("content") or given.get("summary")
        parts = [given, as_object(inner), *as_objects(inner)]
        kind_of_text: Kind = "reasoning" if kind.startswith("thought") else "text"
        return [piece for part in parts for piece in pieces(kind_of_text, part.get("text"))]


def _call_in(given: Json, step: Json, index: str) -> list[Piece]:
    kind, name = as_text(step.get("type")), given.get("name")
    by_provider = kind != "function_call"
    if by_provider and not name and given.get("id"):  # Such a tool is named by its step's type.
        name = kind.removesuffix("_call")
    call_id = as_text(given.get("id") or step.get("id"))
    key = as_text(step.get("id")) or call_id or index
    return call_pieces(key, name, call_id, given.get("arguments") or None, by_provider=by_provider)


def _is_interaction(given: Json) -> bool:
    has_steps = "steps" in given or "outputs" in given
    is_named = "id" in given and ("model" in given or "agent" in given)
    return given.get("object") == "interaction" or ("status" in given and (has_steps or is_named))
