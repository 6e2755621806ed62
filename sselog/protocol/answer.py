"""Joins a stream's pieces into its text, reasoning and tool calls."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from sselog.format import parse_json
from sselog.protocol.dialects.base import Piece

_MOST_CALLS = 256
_MOST_OF_A_CALL = 2**16  # characters


@dataclass
class StreamedToolCall:
    """A tool call, put together from the pieces of an answer."""

    name: str = ""
    id: str | None = None
    result: str | None = None
    parts: list[str] = field(default_factory=list)
    by_provider: bool = False

    def add(self, piece: Piece) -> None:
        self.id = piece.call_id or self.id
        self.by_provider |= piece.by_provider
        if piece.kind == "arguments":
            self.parts.append(piece.text)
        elif piece.kind == "result":
            self.result = piece.text
        elif piece.text.startswith(self.name):  # most servers that resend a name repeat it
            self.name = piece.text
        else:
            self.name += piece.text

    @property
    def arguments_raw(self) -> str:
        return "".join(self.parts)

    @property
    def arguments(self) -> Any:
        """The parsed arguments: {} if there were none, None if they were cut off."""
        return parse_json(self.arguments_raw.strip() or "{}")


class Answer:
    """Choice 0. Any further ones are answers of their own, in `choices`."""

    def __init__(self) -> None:
        self.choices: dict[int, Answer] = {}
        self._pieces: dict[str, list[Piece]] = {"text": [], "reasoning": [], "refusal": []}
        self._withdrawn: set[int] = set()
        self._calls: dict[str, StreamedToolCall] = {}
        self._texts_before: dict[str, int] = {}  # for each call, how many pieces of text had come

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if piece.choice:
                if piece.choice not in self.choices:
                    self.choices[piece.choice] = Answer()
                self.choices[piece.choice].add([piece._replace(choice=0)])
            elif piece.kind in self._pieces:
                self._pieces[piece.kind].append(piece)
            elif piece.kind != "withdrawn":
                self._calls.setdefault(piece.call, StreamedToolCall()).add(piece)
                self._texts_before.setdefault(piece.call, len(self._pieces["text"]))
            elif piece.block:
                self._withdrawn.add(piece.block)
            else:
                self._calls.pop(piece.call, None)

    @property
    def text(self) -> str:
        return self._joined("text")

    @property
    def reasoning(self) -> str:
        return self._joined("reasoning")

    @property
    def refusal(self) -> str:
        return self._joined("refusal")

    @property
    def tool_calls(self) -> list[StreamedToolCall]:
        """Those that the client is to run."""
        return [call for call in self._calls.values() if not call.by_provider]

    @property
    def provider_calls(self) -> list[StreamedToolCall]:
        return [call for call in self._calls.values() if call.by_provider]

    def texts_and_provider_calls(self) -> list[str | StreamedToolCall]:
        """Return its text, parted wherever the provider ran a tool of its own in between."""
        found: list[str | StreamedToolCall] = []
        start = 0
        for key, call in self._calls.items():
            if call.by_provider:
                end = max(start, self._texts_before[key])
                found += [self._join(self._pieces["text"][start:end]), call]
                start = end
        found.append(self._join(self._pieces["text"][start:]))
        return [each for each in found if each]

    def _joined(self, kind: str) -> str:
        return self._join(self._pieces[kind])

    def _join(self, pieces: list[Piece]) -> str:
        in_order = sorted(pieces, key=attrgetter("block"))
        return "".join(each.text for each in in_order if each.block not in self._withdrawn)


class ClientCalls:
    """Only the tool calls that the client is to run, in bounded memory."""

    def __init__(self) -> None:
        self.calls: dict[str, StreamedToolCall] = {}
        self._sizes: dict[str, int] = {}

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            key = piece.call
            if piece.choice or piece.by_provider or piece.kind in ("result", "withdrawn"):
                if not piece.choice:
                    self.calls.pop(key, None)
            elif piece.kind in ("call", "arguments"):
                if key not in self._sizes and len(self._sizes) < _MOST_CALLS:
                    self.calls[key], self._sizes[key] = StreamedToolCall(), 0
                if key in self.calls and (room := _MOST_OF_A_CALL - self._sizes[key]) > 0:
                    self._sizes[key] += len(piece.text)
                    self.calls[key].add(piece._replace(text=piece.text[:room]))
