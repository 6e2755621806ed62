"""Reads a response's body as what it turns out to be: events, a refusal, or one whole answer.

Some servers give their events another type, and some ignore the wish for a stream. So where a
stream was asked for, only a body that is called JSON and starts like it is taken for a whole one.
"""

import base64
from typing import Any, Literal

from sselog.large_json import read_json
from sselog.protocol.compression import CannotUnpackError, Unpacker
from sselog.protocol.endpoints import OTHER, SPEECH, TRANSCRIPTION
from sselog.protocol.framings import CannotDecodeError, Framing, framing_of
from sselog.protocol.http import is_event_stream
from sselog.protocol.oversize import JsonShortener
from sselog.protocol.sse import Decoder
from sselog.protocol.summary import StreamSummary

MAX_WHOLE = 64 * 2**20  # past this, only the start of each long string is kept
UNREADABLE = (CannotUnpackError, CannotDecodeError)
_SLICE = 2**16

_Form = Literal[
    "events", "refusal", "whole", "events or whole", "text", "sound", "opaque", "unreadable"
]


class BodyReader:
    """It notes sizes, cuts and a refusal's text in `summary`."""

    def __init__(
        self, summary: StreamSummary, max_block: int, *, keeps_sound: bool = False
    ) -> None:
        self._keeps_sound = keeps_sound
        self._summary, self._max_block = summary, max_block
        self._form: _Form = "events"
        self._decoder = Decoder(max_block)
        self._unpacker: Unpacker | None = None
        self._framing: Framing | None = None
        self._whole = bytearray()
        self._shortener: JsonShortener | None = None

    def note_response(self, status: int, headers: dict[str, str]) -> None:
        summary, is_json = self._summary, "/json" in headers.get("content-type", "")
        summary.status, summary.headers = status, headers
        if is_event_stream(headers):
            summary.streamed = True
        elif status >= 300:
            self._form = "refusal"
        elif summary.expected == SPEECH and not is_json:
            self._form, summary.is_opaque = "sound" if self._keeps_sound else "opaque", True
        elif summary.expected == OTHER:
            self._form, summary.is_opaque = "opaque", True
        elif summary.expected == TRANSCRIPTION and not is_json:
            self._form = "text"
        elif summary.expected and (framing := framing_of(headers)):
            self._framing, summary.streamed = framing, True
        elif not summary.streamed:
            self._form = "whole"
        elif is_json:
            self._form = "events or whole"

    def note_encoding(self, encoding: str) -> None:
        self._unpacker = Unpacker(encoding)

    def note_gap(self, why: str = "the recorder fell behind") -> None:
        self._summary.blind_spot, self._summary.cut = why, True
        self._decoder = Decoder(self._max_block)
        if self._unpacker or self._framing:
            self._form, self._unpacker, self._framing = "unreadable", None, None

    def feed(self, chunk: bytes) -> list[str]:
        """The SSE blocks that a chunk completes. Raises one of `UNREADABLE` at most once."""
        try:
            chunk = self._unpacker.feed(chunk) if self._unpacker else chunk
            if self._form != "events" and not self._turns_out_to_be_events(chunk):
                self._take_other(chunk)
                return []
            self._summary.bytes += len(chunk)
            return self._decoder.feed(self._framing.as_sse(chunk) if self._framing else chunk)
        except UNREADABLE as error:
            self.note_gap(str(error))
            raise

    def _turns_out_to_be_events(self, chunk: bytes) -> bool:
        if self._form == "events or whole" and (start := chunk.lstrip()[:1]):
            self._summary.streamed = start not in b"{["
            self._form = "events" if self._summary.streamed else "whole"
        return self._form == "events"

    def _take_other(self, chunk: bytes) -> None:
        if self._form == "refusal":
            self._summary.add_error_body(chunk)
            return
        self._summary.bytes += len(chunk)
        if self._form == "sound" and self._summary.bytes > min(self._max_block, MAX_WHOLE):
            self._form, self._whole = "opaque", bytearray()
        if self._form in ("whole", "text", "sound"):
            self._hold(chunk)

    def take_partial(self) -> str | None:
        """At the end: the text of an unterminated last block."""
        partial = self._decoder.close()
        self._summary.cut |= self._decoder.shortened
        if self._framing and partial:  # it is kept as it came
            partial = partial.removeprefix("data: ")
        if self._framing and self._framing.damage:
            self.note_gap(self._framing.damage)
        return partial

    def take_whole(self, *, is_complete: bool) -> Any:
        """At the end: a whole body's JSON value, else its text. None if there was none."""
        held, self._whole = self._whole, bytearray()
        if self._form == "sound":
            self._summary.is_opaque = not is_complete
            return {"audio": base64.b64encode(held).decode()} if is_complete else None
        if self._form == "text" and is_complete:  # the same as a transcription in JSON
            return {"text": held.decode("utf-8-sig", "replace")}
        if (body := read_json(held)) is not None:
            return body
        text = self._shortener.text() if self._shortener else held.decode("utf-8-sig", "replace")
        return read_json(text, text) if text else None

    def _hold(self, chunk: bytes) -> None:
        self._whole += chunk
        if len(self._whole) > MAX_WHOLE:
            self._summary.cut = True
            self._shortener = JsonShortener(min(self._max_block, MAX_WHOLE))
        if self._shortener:
            for at in range(0, len(self._whole), _SLICE):
                self._shortener.feed(bytes(self._whole[at : at + _SLICE]))
            self._whole.clear()
