"""A2A, the protocol between agents. Ends when its task stops or waits, or with a lone message.

The answer is the artifacts and the last status message. Messages on the way are reasoning.
Version 0.3 names an update in `kind`; version 1 wraps it in a key, with or without JSON-RPC.
"""

from dataclasses import dataclass, field

from blake3 import blake3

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
_USER = ("user", "ROLE_USER")
_RUNNING = ("", "submitted", "working", "unknown", "unspecified")


@dataclass
class _Artifact:
    """Its text is known by a digest, since a stream may have no end."""

    block: int
    length: int = 0
    digest: blake3 = field(default_factory=blake3)

    def add(self, text: str) -> None:
        self.length += len(text)
        self.digest.update(text.encode(errors="replace"))

    def begins(self, text: str) -> bool:
        return blake3(text[: self.length].encode(errors="replace")).digest() == self.digest.digest()


class A2A(Dialect):
    name = "a2a"

    def __init__(self) -> None:
        super().__init__()
        self._artifacts: dict[str, _Artifact] = {}
        self._blocks = 0

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        update = _update_in(data)
        if as_text(as_object(update.get("status")).get("state")).startswith("TASK_STATE_"):
            return True
        if "jsonrpc" not in data and "contextId" not in update:
            return _is_message(update) and update.get("role") == "ROLE_AGENT"
        state = _state_of(update)
        return (
            bool(state and (state in _RUNNING or state in OUTCOMES))
            or "parts" in as_object(update.get("artifact"))
            or _is_message(update)
        )

    def feed(self, event: str, data: Json) -> list[Piece]:
        update = _update_in(data)
        if _is_message(update):
            self.ended |= self.response_id is None and update.get("role") not in _USER
            return self._text(_text_in(update))
        self.response_id = as_text(update.get("taskId") or update.get("id")) or self.response_id
        found = []
        if self.wants_content:
            for artifact in as_objects(update.get("artifacts") or [update.get("artifact")]):
                found += self._artifact(artifact, appends=update.get("append") is True)
        state = _state_of(update)
        said = _text_in(as_object(as_object(update.get("status")).get("message")))
        if state in _RUNNING and update.get("final") is not True:
            self.ended &= not state and self.stop_reason is not None
            return found + pieces("reasoning", said)
        if OUTCOMES.get(state, "complete") != "complete":
            self.end(state, said)
            return found
        self.end(state)
        return found + self._text(said)

    def _text(self, said: str) -> list[Piece]:
        self._blocks += 1
        return [Piece("text", said, block=self._blocks)] if said else []

    def _artifact(self, artifact: Json, *, appends: bool) -> list[Piece]:
        """One that is sent again replaces itself."""
        key, text, found = as_text(artifact.get("artifactId")), _text_in(artifact), []
        if not text:
            return []
        known = self._artifacts.get(key)
        if known and key and not appends:
            if known.begins(text):
                text = text[known.length :]
            else:
                found, known = [Piece("withdrawn", "", block=known.block)], None
        if known is None:
            self._blocks += 1
            remember(self._artifacts, key, known := _Artifact(self._blocks))
        known.add(text)
        return [*found, Piece("text", text, block=known.block)] if text else found


def _update_in(data: Json) -> Json:
    result = as_object(data.get("result")) if "jsonrpc" in data else data
    wrapped = (result[key] for key in _WRAPPERS if isinstance(result.get(key), dict))
    return next(wrapped, result) if len(result) == 1 else result


def _state_of(update: Json) -> str:
    state = as_text(as_object(update.get("status")).get("state"))
    return state.removeprefix("TASK_STATE_").lower().replace("_", "-")


def _is_message(update: Json) -> bool:
    return "messageId" in update and ("parts" in update or "content" in update)


def _text_in(message: Json) -> str:
    """Over REST, version 0.3 calls a message's parts its `content`."""
    if message.get("role") in _USER:
        return ""
    return "".join(
        json_text(part["data"]) if part.get("data") else as_text(part.get("text"))
        for part in as_objects(message.get("parts") or message.get("content"))
    )
