"""What every dialect reports, and tolerant access to JSON of any shape."""

import json
from typing import Any, ClassVar, Literal, NamedTuple, TypedDict

Json = dict[str, Any]
Kind = Literal["text", "reasoning", "refusal", "call", "arguments", "result"]


class Piece(NamedTuple):
    """A bit of the answer. A "call" piece names a tool; "arguments" pieces follow it."""

    kind: Kind
    text: str
    call: str = ""  # ties together the pieces of one tool call
    call_id: str | None = None  # the provider's id for it


class Usage(TypedDict):
    input_tokens: int | None  # with cached ones
    output_tokens: int | None  # with reasoning
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class Dialect:
    """The state of one stream. This base class stands for a dialect that sselog does not know."""

    name: ClassVar[str | None] = None

    def __init__(self) -> None:
        self.model: str | None = None
        self.response_id: str | None = None
        self.service_tier: str | None = None
        self.stop_reason: str | None = None
        self.raw_usage: Json | None = None
        self.error: str | None = None
        self.wants_content = True  # if not, `feed` may leave out pieces
        self.ended = False
        self.hit_limit = False

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return False

    def feed(self, event: str, data: Json) -> list[Piece]:
        return []

    def usage(self, raw: Json) -> Usage | None:
        return None


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None


def first_count(*values: Any) -> int | None:
    return next((count for count in map(as_count, values) if count is not None), None)


def total(main: Any, *parts: Any) -> int | None:
    """A count with its separately reported parts. Unknown if the main count is."""
    count = as_count(main)
    return None if count is None else as_count(count + sum(as_count(part) or 0 for part in parts))


def with_reasoning(
    given: int | None, output: int | None, reasoning: int | None, stated_total: Any
) -> int | None:
    """xAI, Vertex AI and others count reasoning beside the output. Their figures show it."""
    if not reasoning:
        return output
    both = (output or 0) + reasoning
    adds_up = given is not None and stated_total == given + both
    return as_count(both) if adds_up or (output is not None and reasoning > output) else output


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pieces(kind: Kind, text: Any, call: str = "") -> list[Piece]:
    return [Piece(kind, text, call)] if text and isinstance(text, str) else []


def describe_error(error: Any) -> str:
    """One line from any provider's error object."""
    if not isinstance(error, dict):
        return json_text(error) or "error"
    message = as_text(error.get("message"))
    kind = error.get("type") if error.get("type") != "error" else None
    kind = kind or error.get("status") or error.get("code")
    if not message:
        return json_text(error)
    return f"{kind}: {message}" if isinstance(kind, str | int) else message
