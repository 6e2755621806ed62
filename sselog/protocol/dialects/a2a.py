"""A2A, the protocol between agents. Ends when its task stops or waits, or with a lone message.

The answer is the artifacts and the last status message. Messages on the way are reasoning.
Version 0.3 names an update in `kind`; version 1 wraps it in a key, with or without JSON-RPC.
"""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    as_object,
    as_objects,
    as_text,
    json_text,
    pieces,
    remember,
)
from sselog.protocol.dialects.stop_reasons import OUTCOMES

_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")
_RUNNING = ("", "submitted", "working", "unknown", "unspecified")


class A2A(Dialect):
    name = "a2a"

    def __init__(self) -> None:
        super().__init__()
        self._artifacts: dict[str, tuple[int, list[str]]] = {}  # its block and its text, by id
        self._blocks = 0

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        update = _update_in(data)
        return (update is not data or "contextId" in data) and (
            "state" in as_object(update.get("status"))
            or "parts" in as_object(update.get("artifact"))
            or ("parts" in update and "messageId" in update)
        )

    def feed(self, event: str, data: Json) -> list[Piece]:
        update = _update_in(data)
        if "parts" in update:
            self.ended |= self.response_id is None
            return pieces("text", _said_in(update))
        self.response_id = as_text(update.get("taskId") or update.get("id")) or self.response_id
        found = []
        if self.wants_content:
            for artifact in as_objects(update.get("artifacts") or [update.get("artifact")]):
                found += self._artifact(artifact, appends=update.get("append") is True)
        status = as_object(update.get("status"))
        state = as_text(status.get("state")).removeprefix("TASK_STATE_").lower().replace("_", "-")
        said = _said_in(as_object(status.get("message")))
        if state in _RUNNING and update.get("final") is not True:
            self.ended &= not state
            return found + pieces("reasoning", said)
        if OUTCOMES.get(state, "complete") != "complete":
            self.end(state, said)
            return found
        self.end(state)
        return found + pieces("text", said)

    def _artifact(self, artifact: Json, *, appends: bool) -> list[Piece]:
        """One that is sent again replaces itself."""
        key, text, found = as_text(artifact.get("artifactId")), _said_in(artifact), []
        block, parts = self._artifacts.get(key, (0, []))
        if block and key and text and not appends:
            if text.startswith(before := "".join(parts)):
                text = text[len(before) :]
            else:
                found, block = [Piece("withdrawn", "", block=block)], 0
        if not block:
            self._blocks += 1
            block, parts = self._blocks, []
            remember(self._artifacts, key, (block, parts))
        parts.append(text)
        return [*found, Piece("text", text, block=block)] if text else found


def _update_in(data: Json) -> Json:
    result = as_object(data.get("result")) if "jsonrpc" in data else data
    wrapped = (result[key] for key in _WRAPPERS if isinstance(result.get(key), dict))
    return next(wrapped, result) if len(result) == 1 else result


def _said_in(message: Json) -> str:
    if message.get("role") in ("user", "ROLE_USER"):
        return ""
    return "".join(
        json_text(part["data"]) if part.get("data") else as_text(part.get("text"))
        for part in as_objects(message.get("parts"))
    )
