"""What an agent's own `turn.*` events say: Codex's vocabulary, as one more dialect.

A message can come as deltas, whole, or both. What was said once is not said again.
"""

from typing import Any

from sselog.protocol.dialects.base import (
    Json,
    Kind,
    Piece,
    as_objects,
    as_text,
    json_text,
    pieces,
)

_SPEECH: dict[str, Kind] = {
    "turn.agent_message": "text",
    "turn.agent_message_content": "text",
    "turn.response": "text",
    "turn.agent_reasoning": "reasoning",
    "turn.agent_reasoning_raw_content": "reasoning",
    "turn.reasoning": "reasoning",
    "turn.reasoning_content": "reasoning",
}
_DELTAS = {name + end: kind for name, kind in _SPEECH.items() for end in (".delta", "_delta")}
_OUTPUTS = ("formatted_output", "aggregated_output", "result", "output")


def is_speech_delta(event: str) -> bool:
    return event in _DELTAS


def is_speech(event: str) -> bool:
    return event in _DELTAS or event in _SPEECH


def is_text(event: str) -> bool:
    return (_DELTAS.get(event) or _SPEECH.get(event)) == "text"


def is_of_a_tool(event: str) -> bool:
    return "exec" in event or "tool" in event or "patch" in event


class LoggedEvents:
    """The state of one turn's logged events."""

    def __init__(self) -> None:
        self.part = 0  # goes up with each new message, and with each tool call after one
        self._deltas: dict[Kind, list[str]] = {"text": [], "reasoning": []}
        self._wholes: dict[Kind, list[str]] = {"text": [], "reasoning": []}
        self._closed = False
        self._calls: dict[str, int] = {}  # the part that each is in

    def feed(self, event: str, payload: Json, *, deferred: bool = False) -> tuple[int, list[Piece]]:
        """Return the number of the message that an event adds to, and what it adds.

        With privacy on, the text of all deltas is `deferred` to one event at the turn's end.
        """
        if event in _DELTAS:
            kind, text = _DELTAS[event], _first_text(payload, "delta", "text", "content")
            for whole in self._wholes[kind] if deferred else ():
                text = text.removeprefix(whole)
            self._deltas[kind].append(text)
            return self._say(kind, text)
        if event in _SPEECH:
            return self._whole(_SPEECH[event], _first_text(payload, "message", "text", "content"))
        if event == "turn.raw_response_item":
            item = payload.get("item")
            return self._item(item if isinstance(item, dict) else payload)
        return self._tool(event, payload)

    def _say(self, kind: Kind, text: str) -> tuple[int, list[Piece]]:
        if text and self._closed:
            self.part, self._closed = self.part + 1, False
        return self.part, pieces(kind, text)

    def _whole(self, kind: Kind, text: str) -> tuple[int, list[Piece]]:
        said, self._deltas[kind] = "".join(self._deltas[kind]), []
        if not text or (not said and self._wholes[kind][-1:] == [text]):
            return self.part, []
        self._wholes[kind].append(text)
        if said.rstrip().endswith(text.strip()):
            found: tuple[int, list[Piece]] = self.part, []
        else:
            self._closed |= not text.startswith(said)
            found = self._say(kind, text.removeprefix(said))
        self._closed |= kind == "text"
        return found

    def _item(self, item: Json) -> tuple[int, list[Piece]]:
        kind = as_text(item.get("type"))
        if kind == "message" and item.get("role") == "assistant":
            parts = as_objects(item.get("content"))
            return self._whole("text", "".join(as_text(part.get("text")) for part in parts))
        if kind.endswith("_call_output"):
            return self._call(item, "", None, json_text(item.get("output", "")))
        if kind.endswith("_call"):
            arguments = item.get("arguments", item.get("input", item.get("action")))
            return self._call(item, as_text(item.get("name")) or kind[:-5], arguments, None)
        return self.part, []

    def _tool(self, event: str, payload: Json) -> tuple[int, list[Piece]]:
        family, _, stage = event.removeprefix("turn.").replace("_", ".").rpartition(".")
        if event in ("turn.tool_call", "turn.tool.call"):
            family, stage = "tool", "begin"
        if not is_of_a_tool(family):
            return self.part, []
        about = payload["invocation"] if isinstance(payload.get("invocation"), dict) else payload
        name = _first_text(about, "name", "tool") or family.partition(".")[0]
        arguments = about.get("arguments", about.get("args"))
        if arguments is None and "command" in about:
            arguments = {"command": about["command"]}
        if stage in ("begin", "start"):
            return self._call(payload, name, arguments, None)
        if stage in ("end", "result"):
            return self._call(payload, name, arguments, _output(payload))
        return self.part, []

    def _call(
        self, payload: Json, name: str, arguments: Any, result: str | None
    ) -> tuple[int, list[Piece]]:
        call_id = _first_text(payload, "call_id", "tool_call_id", "id") or None
        # Without ids, a result belongs to the call before it.
        key = call_id or f"#{len(self._calls) - (result is not None)}"
        found = [] if result is None else [Piece("result", result, key, call_id)]
        if key not in self._calls:
            key = call_id or f"#{len(self._calls)}"
            self.part += 1
            self._calls[key], self._closed = self.part, True
            given = pieces("arguments", "" if arguments is None else json_text(arguments), key)
            results = [piece._replace(call=key) for piece in found]
            found = [Piece("call", name, key, call_id), *given, *results]
        return self._calls[key], found


def is_failed_tool(event: str, payload: Json) -> bool:
    """Whether it is the end of a tool, and says that the tool failed."""
    if not (is_of_a_tool(event) and event.endswith(("end", "result"))):
        return False
    says_so = payload.get("error") or payload.get("is_error") or payload.get("success") is False
    return bool(says_so or payload.get("exit_code"))


def _first_text(payload: Json, *keys: str) -> str:
    return next(filter(None, (as_text(payload.get(key)) for key in keys)), "")


def _output(payload: Json) -> str:
    given = next((payload[key] for key in _OUTPUTS if payload.get(key)), None)
    printed = as_text(payload.get("stdout")) + as_text(payload.get("stderr"))
    if given is None and not printed and "exit_code" in payload:
        return f"exit code {payload['exit_code']}"
    return printed if given is None else json_text(given)
