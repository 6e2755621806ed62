"""Cohere's chat. Version 2 ends with `message-end`, and version 1 with `stream-end`."""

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
    first_count,
    pieces,
)

_EVENTS = (
    "message-start", "content-start", "content-delta", "tool-plan-delta", "tool-call-start",
    "tool-call-delta", "message-end",
)  # fmt: skip
_OLD_EVENTS = ("stream-start", "text-generation", "tool-calls-generation", "stream-end")
_USAGE_KEYS = ("billed_units", "tokens", "cached_tokens")


class Cohere(Dialect):
    name = "cohere"
    counts_tokens = True

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        delta = as_object(data.get("delta"))
        if data.get("type") in _EVENTS:
            return isinstance(delta.get("message"), dict) or "finish_reason" in delta
        return data.get("event_type") in _OLD_EVENTS and "is_finished" in data

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        if "text" in body and "generation_id" in body:
            return [
                {"event_type": "text-generation", "is_finished": False, "text": body["text"]},
                {"event_type": "tool-calls-generation", "tool_calls": body.get("tool_calls")},
                {
                    "event_type": "stream-end",
                    "finish_reason": body.get("finish_reason"),
                    "response": body,
                },
            ]
        message = as_object(body.get("message"))
        if not (message and "finish_reason" in body):
            return []
        parts = [("tool-plan-delta", {"tool_plan": message.get("tool_plan")})]
        parts += (
            ("content-start", {"content": each, "citations": message.get("citations")})
            for each in as_objects(message.get("content"))
        )
        calls = as_objects(message.get("tool_calls"))
        parts += (("tool-call-start", {"tool_calls": call}) for call in calls)
        ending = {key: value for key, value in body.items() if key != "message"}
        return [
            *(
                {"type": kind, "index": at, "delta": {"message": part}}
                for at, (kind, part) in enumerate(parts)
            ),
            {"type": "message-end", "id": body.get("id"), "delta": ending},
        ]

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind = data.get("type")
        if kind == "content-delta" and not self.wants_content:
            message = as_object(as_object(data.get("delta")).get("message"))
            self.measure(as_object(message.get("content")).get("text"))
            return []
        if "event_type" in data:
            return self._old_event(data)
        self.note(data)
        delta = as_object(data.get("delta"))
        if kind == "message-end":
            self.raw_usage = as_object(delta.get("usage")) or None
            self.error = self.error or as_text(delta.get("error")) or None
            self.end(delta.get("finish_reason"))
            return []
        message = as_object(delta.get("message"))
        content, call = as_object(message.get("content")), as_object(message.get("tool_calls"))
        function, key = as_object(call.get("function")), str(data.get("index"))
        return (
            pieces("reasoning", message.get("tool_plan") or content.get("thinking"))
            + pieces("text", content.get("text"))
            + call_pieces(key, function.get("name"), call.get("id"), function.get("arguments"))
        )

    def usage(self, raw: Json) -> Usage:
        """Cohere does not bill the prompt that it wraps around a request."""
        billed, used = as_object(raw.get("billed_units")), as_object(raw.get("tokens"))
        given = first_count(billed.get("input_tokens"), used.get("input_tokens"))
        cached = as_count(raw.get("cached_tokens"))
        return Usage(
            input_tokens=given,
            output_tokens=first_count(billed.get("output_tokens"), used.get("output_tokens")),
            cache_read_tokens=None if billed else cached,  # a share of `tokens`, not of the bill
            cache_write_tokens=None,
            reasoning_tokens=as_count(used.get("reasoning_tokens")),
        )

    def _old_event(self, data: Json) -> list[Piece]:
        match data["event_type"]:
            case "text-generation":
                return pieces("text", data.get("text"))
            case "tool-calls-generation":
                return [
                    piece
                    for at, call in enumerate(as_objects(data.get("tool_calls")))
                    for piece in call_pieces(str(at), call.get("name"), "", call.get("parameters"))
                ]
            case "stream-end":
                response = as_object(data.get("response"))
                meta = as_object(response.get("meta"))
                self.response_id = as_text(response.get("response_id")) or None
                self.raw_usage = {key: meta[key] for key in _USAGE_KEYS if key in meta} or None
                self.end(data.get("finish_reason"))
        return []
