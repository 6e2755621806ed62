"""What each record adds to the conversation. Transcripts, `tail` and `--grep` all start here."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects import Interpreter
from sselog.protocol.dialects.base import (
    Json,
    Piece,
    as_count,
    as_object,
    as_objects,
    as_text,
    pieces,
)
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.turns.locate import Location, TurnKey
from sselog.read.turns.logged import LoggedEvents, is_speech

_REMEMBERED = 20_000  # turns and streams in progress
_ONLY_MARKERS = re.compile(f"(?:{fmt.HIDDEN_MARKER.pattern})+")


class Addition(NamedTuple):
    """What one record adds."""

    pieces: Sequence[Piece]
    part: int = 0  # tells the messages of one stream, or of one turn's log calls, apart
    replaces: bool = False  # everything that the stream has added so far
    in_dialect: bool = False  # the event is a known provider's, even if it adds nothing
    is_unread: bool = False  # it may say something, in a dialect that is not known
    response_id: str | None = None


class Content:
    """Interprets records, which it must get in order."""

    def __init__(self) -> None:
        self._streams: BoundedDict[str | TurnKey, Interpreter] = BoundedDict(_REMEMBERED)
        self._logged: BoundedDict[Location, LoggedEvents] = BoundedDict(_REMEMBERED)

    def added_by(self, record: Record, location: Location) -> Addition:
        turn, stream = location
        event = record.event
        if event.startswith("turn."):
            return self._logged_event(location, event, record.payload)
        if event == fmt.TEXT:
            payload = record.payload
            if "of" not in payload:
                return Addition(_whole_answer(payload), replaces=True)
            data = as_object(payload.get("data"))
            keys = as_object(data.get("payload")) or data
            return self._logged_event(location, as_text(payload["of"]), keys, deferred=True)
        if event == fmt.RESPONSE:
            whole = Interpreter()
            return _from_provider(whole, whole.feed_body(record.payload.get("body")))
        if event == fmt.PARTIAL:
            lines = Interpreter()
            if found := lines.feed_lines(as_text(record.payload.get("text"))):
                return _from_provider(lines, found)
        if event.startswith(fmt.RESERVED_PREFIX):
            if event == fmt.STREAM_END and stream:
                self._streams.pop(stream, None)
            return Addition(())
        # A provider's events that were logged with `sse=` read as one stream per turn.
        interpreter = self._streams.get(stream or turn)
        if interpreter is None:
            interpreter = self._streams[stream or turn] = Interpreter()
        return _from_provider(interpreter, interpreter.feed_parsed(event, record.data))

    def _logged_event(
        self, location: Location, event: str, payload: Json, *, deferred: bool = False
    ) -> Addition:
        logged = self._logged.get(location)
        if logged is None:
            logged = self._logged[location] = LoggedEvents()
        if is_speech(event):
            payload = {key: value for key, value in payload.items() if not is_hidden(value)}
        part, found = logged.feed(event, payload, deferred=deferred)
        return Addition(found, part)


def _from_provider(interpreter: Interpreter, found: list[Piece]) -> Addition:
    dialect = interpreter.dialect
    is_known = dialect.name is not None
    return Addition(
        [piece for piece in found if not _is_hidden_piece(piece)],
        in_dialect=is_known,
        is_unread=not (is_known or dialect.error),
        response_id=dialect.response_id,
    )


def _is_hidden_piece(piece: Piece) -> bool:
    if piece.by_provider:  # Such a tool's JSON has the markers inside it.
        return fmt.HIDDEN_MARKER.search(piece.text) is not None
    return is_hidden(piece.text)


def is_hidden(value: Any) -> bool:
    """Return whether a value is only the marker that stands for text which was not kept."""
    return type(value) is str and value[:1] == "[" and bool(_ONLY_MARKERS.fullmatch(value))


def typed_in(start: Json) -> list[str]:
    """Return what the person wrote while a coding agent worked, from a stream's start."""
    typed = start.get("typed")
    return list(map(as_text, typed)) if isinstance(typed, list) else []


def instructions_in(messages: list[Json]) -> list[str]:
    """Return what the user's side says beside tools' results, if the request has some."""
    new = new_messages(messages)
    if not tool_results(new):
        return []
    found = []
    for message in new:
        if message.get("role", "user" if "parts" in message else None) == "user":
            content = message.get("content", message.get("parts"))
            found += [as_text(content), *(as_text(e.get("text")) for e in as_objects(content))]
    return [text for text in found if text.strip()]


def _whole_answer(payload: Json) -> list[Piece]:
    found = _whole_choice(payload)
    for choice in as_objects(payload.get("choices")):
        if index := as_count(choice.get("index")):
            found += (piece._replace(choice=index) for piece in _whole_choice(choice))
    return found


def _whole_choice(payload: Json) -> list[Piece]:
    found = pieces("reasoning", payload.get("reasoning"))
    found += _whole_calls(payload.get("provider_tool_calls"), by_provider=True)
    found += pieces("text", payload.get("text")) + pieces("refusal", payload.get("refusal"))
    return found + _whole_calls(payload.get("tool_calls"), by_provider=False)


def _whole_calls(calls: Any, *, by_provider: bool) -> list[Piece]:
    found = []
    for number, call in enumerate(as_objects(calls)):
        key, call_id = f"whole {by_provider} {number}", as_text(call.get("id")) or None
        found.append(Piece("call", as_text(call.get("name")), key, call_id, by_provider))
        found += pieces("arguments", call.get("arguments"), key)
        result = call.get("result")
        if isinstance(result, str):
            found.append(Piece("result", result, key, call_id, by_provider))
    return found
