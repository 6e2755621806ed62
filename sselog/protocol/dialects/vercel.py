"""The Vercel AI SDK's UI message stream. Ends with `finish`, `abort` or `[DONE]`."""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Kind,
    Piece,
    as_text,
    call_pieces,
    json_text,
    remember,
)

# Its first event is a bare `start`, which many hand-made streams have too.
_SIGNS = {
    "text-start": "id",
    "text-delta": "delta",
    "reasoning-start": "id",
    "tool-input-start": "toolCallId",
    "tool-input-available": "toolCallId",
    "tool-output-available": "toolCallId",
    "finish": "finishReason",
    "error": "errorText",
}


class VercelAi(Dialect):
    name = "vercel-ai"
    ends_with_done = True

    def __init__(self) -> None:
        super().__init__()
        self._by_provider: dict[str, bool] = {}  # by call
        self._streamed: dict[str, bool] = {}  # the calls whose arguments came as deltas
        self._open: dict[str, int] = {}  # the block of each text, since they can interleave
        self._blocks = 0

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        kind = as_text(data.get("type"))
        if kind in ("start-step", "abort"):
            return data.keys() <= {"type", "reason"}
        return _SIGNS.get(kind) in data and (kind != "text-delta" or "id" in data)

    def feed(self, event: str, data: Json) -> list[Piece]:
        match kind := as_text(data.get("type")):
            case "text-delta" | "reasoning-delta" if self.wants_content:
                return self._delta("text" if kind == "text-delta" else "reasoning", data)
            case "text-end" | "reasoning-end":
                self._open.pop(f"{kind.removesuffix('-end')} {data.get('id')}", None)
            case "start" | "start-step":  # a server can pass on several runs in one stream
                self.ended = False
            case "finish" if self.stop_reason != "cancelled":
                self.end(data.get("finishReason"))
            case "abort":
                self.end("cancelled", as_text(data.get("reason")))
            case _ if kind.startswith("tool-"):
                return self._tool(kind, data)
        return []

    def _delta(self, kind: Kind, data: Json) -> list[Piece]:
        if (key := f"{kind} {data.get('id')}") not in self._open:
            self._blocks += 1
            remember(self._open, key, self._blocks)
        text = as_text(data.get("delta") or data.get("text"))  # the latter in its `fullStream`
        return [Piece(kind, text, block=self._open[key])] if text else []

    def _tool(self, kind: str, data: Json) -> list[Piece]:
        call = as_text(data.get("toolCallId"))
        by_provider = self._by_provider.get(call) or data.get("providerExecuted") is True
        remember(self._by_provider, call, by_provider)
        arguments = None if call in self._streamed else data.get("input")
        if kind == "tool-input-delta":
            remember(self._streamed, call, True)
            arguments = data.get("inputTextDelta")
        found = call_pieces(call, data.get("toolName"), call, arguments, by_provider=by_provider)
        result = "denied" if kind == "tool-output-denied" else data.get("errorText")
        if kind == "tool-output-available" and not data.get("preliminary"):
            result = json_text(data.get("output"))
        if isinstance(result, str):
            found.append(Piece("result", result, call, call, by_provider=by_provider))
        return found
