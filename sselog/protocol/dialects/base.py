"""What every dialect reports, and tolerant access to JSON of any shape."""

import json
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple, TypedDict, TypeVar

from sselog.protocol.dialects.stop_reasons import OUTCOMES, UNKNOWN

Json = dict[str, Any]
Kind = Literal["text", "reasoning", "refusal", "call", "arguments", "result", "withdrawn"]
T = TypeVar("T")

DECLINED = "the model declined"
_REMEMBERED = 1024


class Piece(NamedTuple):
    """A bit of the answer.

    A "call" piece names a tool; "arguments" pieces follow it. A "withdrawn" piece takes back
    its `call`, or the text of its `block`.
    """

    kind: Kind
    text: str
    call: str = ""  # ties together the pieces of one tool call
    call_id: str | None = None  # the provider's id for it
    by_provider: bool = False  # the provider runs this tool itself
    choice: int = 0
    block: int = 0  # from 1, in dialects that can withdraw one, or send several at once


class Usage(TypedDict):
    input_tokens: int | None  # with cached ones
    output_tokens: int | None  # with reasoning
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class Dialect:
    """The state of one stream. This base class stands for a dialect that sselog does not know."""

    name: ClassVar[str | None] = None
    ends_with_done: ClassVar[bool] = False
    counts_tokens: ClassVar[bool] = False  # its answer is a model's own text, billed by the token

    def __init__(self) -> None:
        self.model: str | None = None
        self.response_id: str | None = None
        self.other_ids: list[str] = []  # by which a later request can refer to it
        self.service_tier: str | None = None
        self.stop_reason: str | None = None
        self.raw_usage: Json | None = None
        self.error: str | None = None
        self.wants_content = True  # if not, `feed` may leave out all but the client's tool calls
        self.ended = False
        self.outcome = "complete"  # if it has ended
        self.why: str | None = None  # it is not complete
        self.declined = False
        self.unfinished_choices: dict[str, str] = {}  # stop reasons of further choices, by index
        self.billed_tools: dict[str, int] = {}  # that the provider reports outside its usage
        self.answer_size = self.deltas = 0  # of what the model has written, for an estimate

    @classmethod
    def recognises(cls, event: str, data: Json) -> bool:
        """Return whether this event shows that a stream is in this dialect."""
        return False

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        """Return the events that say the same as a whole response, if it is in this dialect."""
        return []

    def feed(self, event: str, data: Json) -> list[Piece]:
        """Take the stream's next event, and return what it adds to the answer."""
        return []

    def usage(self, raw: Json) -> Usage | None:
        """Convert the provider's own usage to sselog's five counts."""
        return None

    def is_failure(self, data: Json) -> bool:
        """Return whether an event's `error` means that the answer has failed."""
        return True

    def measure(self, text: Any) -> None:
        """Count a piece of the answer. `feed` calls this for the text that it leaves out."""
        if text and isinstance(text, str):
            self.answer_size += size_of(text)
            self.deltas += 1

    def note(self, response: Json) -> None:
        """Take the facts that most providers give under the same keys."""
        self.model = as_text(response.get("model")) or self.model
        self.response_id = as_text(response.get("id")) or self.response_id
        self.service_tier = as_text(response.get("service_tier")) or self.service_tier

    def stop(self, reason: str, detail: str = "") -> None:
        """Take the provider's stop reason, and its explanation."""
        self.stop_reason, self.outcome = reason, OUTCOMES.get(reason, UNKNOWN)
        if self.outcome == "error":
            self.error = self.error or detail or reason
        is_odd = detail or self.outcome == "refused"
        self.why = f"{reason}: {detail}".removesuffix(": ") if is_odd else None

    def stop_further_choice(self, index: int, reason: str) -> None:
        """Take the stop reason of a choice other than the first, which is the answer."""
        if OUTCOMES.get(reason) != "complete":
            remember(self.unfinished_choices, str(index), reason)

    def end(self, reason: Any, detail: str = "") -> None:
        self.ended = True
        if as_text(reason):
            self.stop(reason, detail)


def remember(known: dict[str, T], key: str, value: T) -> None:
    """Store an entry, and forget the oldest if there are many. A stream may have no end."""
    known[key] = value
    if len(known) > _REMEMBERED:
        del known[next(iter(known))]


def size_of(text: str) -> int:
    """Return the length of a text in UTF-8."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int | None:
    """Return a value as a count, or None if it is no whole number that JSON keeps exactly."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**53 else None


def first_count(*values: Any) -> int | None:
    return next((count for count in map(as_count, values) if count is not None), None)


def total(main: Any, *parts: Any) -> int | None:
    """Add its separately reported parts to a count. Return None if that count is unknown."""
    count = as_count(main)
    return None if count is None else as_count(count + sum(as_count(part) or 0 for part in parts))


def known_sum(values: Iterable[Any]) -> int | None:
    counts = [count for count in map(as_count, values) if count is not None]
    return as_count(sum(counts)) if counts else None


def merged(earlier: Json | None, later: Json) -> Json:
    """Combine two reports of usage. A null or a zero does not erase an earlier count."""
    usage = dict(earlier or {})
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(usage.get(key), dict):
            usage[key] = merged(usage[key], value)
        elif value or (value is not None and not usage.get(key)):
            usage[key] = value
    return usage


def with_reasoning(
    given: int | None, output: int | None, reasoning: int | None, stated_total: Any
) -> int | None:
    """Return the count of output tokens with the reasoning included. `given` is the input's.

    xAI, Vertex AI and others count reasoning beside the output, and only their figures show it.
    """
    if not reasoning:
        return output
    both = (output or 0) + reasoning
    if given is not None:
        if output and stated_total == given + output:
            return output
        if stated_total == given + both:
            return as_count(both)
    cannot_be_included = output is not None and reasoning > output
    return as_count(both) if cannot_be_included else output


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pieces(kind: Kind, text: Any, call: str = "") -> list[Piece]:
    return [Piece(kind, text, call)] if text and isinstance(text, str) else []


def call_pieces(
    call: str, name: Any, call_id: Any, arguments: Any, *, by_provider: bool = False
) -> list[Piece]:
    """Return what an event has of a tool call: its name, some of its arguments, or both."""
    found = []
    if as_text(name):
        found.append(Piece("call", name, call, as_text(call_id) or None, by_provider))
    if arguments not in (None, ""):
        found.append(Piece("arguments", json_text(arguments), call, None, by_provider))
    return found


def describe_error(error: Any) -> str:
    """Return one line that describes any provider's error object."""
    if not isinstance(error, dict):
        return json_text(error) or "error"
    message = as_text(error.get("message") or error.get("errorText"))
    kind = error.get("type") if error.get("type") != "error" else None
    kind = kind or error.get("status") or error.get("code")
    if not message:
        return json_text(error)
    return f"{kind}: {message}" if isinstance(kind, str | int) else message
