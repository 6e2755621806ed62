"""Joins a stream's pieces into its text, reasoning and tool calls."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sselog.format import parse_json
from sselog.protocol.dialects.base import Piece


@dataclass
class Call:
    name: str = ""
    id: str | None = None
    result: str | None = None
    parts: list[str] = field(default_factory=list)

    @property
    def arguments_raw(self) -> str:
        return "".join(self.parts)

    @property
    def arguments(self) -> Any:
        """The parsed arguments: {} if there were none, None if they were cut off."""
        return parse_json(self.arguments_raw.strip() or "{}")


class Answer:
    def __init__(self) -> None:
        self._parts: dict[str, list[str]] = {"text": [], "reasoning": [], "refusal": []}
        self._calls: dict[str, Call] = {}

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if piece.kind in self._parts:
                self._parts[piece.kind].append(piece.text)
                continue
            call = self._calls.setdefault(piece.call, Call())
            call.id = piece.call_id or call.id
            if piece.kind == "arguments":
                call.parts.append(piece.text)
            elif piece.kind == "result":
                call.result = piece.text
            elif piece.text.startswith(call.name):  # most servers that resend a name repeat it
                call.name = piece.text
            else:
                call.name += piece.text

    @property
    def text(self) -> str:
        return "".join(self._parts["text"])

    @property
    def reasoning(self) -> str:
        return "".join(self._parts["reasoning"])

    @property
    def refusal(self) -> str:
        return "".join(self._parts["refusal"])

    @property
    def tool_calls(self) -> list[Call]:
        return list(self._calls.values())
