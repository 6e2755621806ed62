"""What may be stored of one stream."""

import re
from typing import Any

from sselog.privacy.screen import Screen
from sselog.privacy.structure import hidden, structure_of
from sselog.protocol.requests import dialect_of, endpoint_of

_ERROR_KIND = re.compile(r"HTTP \d{3}\b:? ?|[A-Z][A-Za-z]{0,40}(?:Error|Timeout|Exception)\b:? ?")
_PLAIN_WIRE = re.compile(r"(?:id|retry): ?\d{0,7}|:? ?(?:ping|keep-?alive)?")
_TEXT_FREE_HEADERS = ("accept", "anthropic-version", "content-type", "x-stainless-retry-count")
_ORIGIN = re.compile(r"(\w+://[^/?]*)?([^?]*)")


class StreamScreen:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen  # replaced if a served stream moves to another session
        self._held = screen.new_held_text()

    def start(self, payload: dict[str, Any]) -> dict[str, Any]:
        screen, headers, url = self.screen, payload["headers"], payload["url"]
        texts = {
            key: screen.value(payload[key])
            for key in ("messages", "params", "context")
            if key in payload
        }
        if screen.keeps_text:
            headers, url = screen.value(headers), screen.value(url)
        elif url and (parts := _ORIGIN.match(url)):
            headers = {
                name: screen.word(headers[name]) for name in _TEXT_FREE_HEADERS if name in headers
            }
            path = endpoint_of(parts[2]) if dialect_of(parts[2]) else f"/{hidden(parts[2])}"
            url = f"{screen.word(parts[1])}{path}"
        words = {"headers": headers, "url": url, "model": screen.word(payload["model"])}
        return payload | texts | words | {"privacy": screen.mode}

    def event(
        self, name: str, text: str, data: Any, wire: str | None
    ) -> tuple[str, str, str | None]:
        """The name, data and other lines to store."""
        screen = self.screen
        name = screen.word(name, "message") or "message"
        is_part = screen.is_part(name, data, streamed=True)
        stored = screen.part(name, text, data, self._held) if is_part else screen.whole(name, text)
        return name, stored, wire and self.wire(wire, name)

    def wire(self, lines: str, name: str) -> str:
        return "\n".join(self._wire_line(line, name) for line in lines.split("\n"))

    def partial(self, text: str) -> str:
        return hidden(text)

    def release(self) -> list[dict[str, Any]]:
        return self.screen.release(self._held)

    def end(self, payload: dict[str, Any]) -> dict[str, Any]:
        screen = self.screen
        screened: dict[str, Any] = {
            key: screen.word(payload[key]) for key in ("model", "stop_reason")
        }
        screened["raw_usage"] = screen.clean_words(
            structure_of(payload["raw_usage"], from_provider=True)
        )
        if error := payload["error"]:
            kind = match[0] if (match := _ERROR_KIND.match(error)) else ""
            screened["error"] = kind + screen.value(error[len(kind) :])
        if "error_body" in payload:
            screened["error_body"] = screen.value(payload["error_body"])
        return payload | screened

    def _wire_line(self, line: str, name: str) -> str:
        """A comment can be one part of a text, so it keeps only its size."""
        field, _, value = line.partition(":")
        if _PLAIN_WIRE.fullmatch(line) or (field == "event" and value.strip() == name):
            return line
        if field == "id" and self.screen.keeps_text:
            return f"id:{self.screen.value(value)}"
        return f"{field if field in ('event', 'id', 'retry') else ''}: {hidden(value or line)}"
