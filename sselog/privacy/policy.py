"""What may be stored of an event, with redaction on or with `content="none"`.

If a rule fails, the content is reduced to its structure, or to its size.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from sselog import format
from sselog.events.deltas import DELTA_KEYS, SNAPSHOT_KEY, is_delta
from sselog.events.event import Event
from sselog.events.values import to_json
from sselog.interrupts import reraise_interrupt
from sselog.privacy.held_text import HeldText
from sselog.privacy.redactor import Redactor
from sselog.privacy.structure import hidden, is_token, structure_of
from sselog.protocol.dialects.a2a import A2A
from sselog.settings import Settings

_PLAIN_WIRE = re.compile(r"(?:id|retry): ?\d{0,7}|:? ?(?:ping|keep-?alive)?")
_A2A_KEYS = frozenset({"append", "artifactUpdate", "kind", "statusUpdate"})
_TEXT_KEYS = DELTA_KEYS | {"content", "message", "text"}
_WHOLE_EVENTS = re.compile(
    r"turn\.(?:agent_message|raw_response_item|response\.\w+|shutdown_complete|token_count"
    r"|task_complete|turn_aborted"
    r"|[\w.]+[._](?:begin|end))"
)
# What sselog and its readers go by, whatever a rule makes of it.
_KNOWN_NAMES = (
    format.USER_MESSAGE, *format.TURN_ENDINGS, format.SHUTDOWN,
    "turn.agent_message", "turn.agent_message.delta",
)  # fmt: skip


class Parts:
    """What is held back of one stream, or of one turn's log calls."""

    def __init__(self, policy: "PrivacyPolicy", limit: int) -> None:
        self.policy, self.text = policy, HeldText(limit)
        self.first_ctx: dict[str, Any] = {}


class PrivacyPolicy:
    """One set of rules and identifiers. It never changes, so any thread may use it."""

    def __init__(
        self,
        settings: Settings,
        on_error: Callable[[Exception], None],
        identifiers: Iterable[str] = (),
    ) -> None:
        self.mode = "none" if settings.content == "none" else "redacted"
        self.keeps_text = settings.content != "none"
        self.may_change_its_mind = any(map(callable, settings.redact))
        self._on_error = on_error
        # Twice the cap, so that a text which is not held to its end is cut well before that end.
        self._most_held = 2 * settings.max_event_bytes + 2**16
        all_identifiers = {*settings.redact_identifiers, *identifiers}
        self._redactor = Redactor(settings.wider_rules, all_identifiers)
        # Keys, names and folders repeat in every event.
        self._leaves_alone = functools.lru_cache(1024)(self._redactor.leaves_alone)
        self._folder = functools.lru_cache(64)(self._redactor.text)

    def new_parts(self) -> Parts:
        return Parts(self, self._most_held)

    def apply(self, event: Event, parts: Callable[["PrivacyPolicy"], Parts] = new_parts) -> None:
        """Leave in the event what may be stored. Text that may go on later moves to `parts`."""
        may_be_prose = self.keeps_text and event.stream is None
        if not ((may_be_prose or is_token(event.name)) and self.is_clean(event.name)):
            event.name = "message"
        data = format.parse_json(event.data, event.data)
        if _is_part(event, data):
            held = parts(self)
            event.ctx = event.ctx and self._ctx_of_part(event.ctx, event.data, held.first_ctx)
            event.data = self._part(event.name, event.data, data, held.text)
        else:
            event.ctx = event.ctx and self._whole("", event.ctx, format.parse_json(event.ctx))
            event.data = self._whole(event.name, event.data, data)
        event.wire = event.wire and self.wire(event.wire, event.name)

    def release(self, parts: Parts) -> list[dict[str, Any]]:
        """Return the payloads of the `sselog.text` records for all that is held."""
        try:
            return parts.text.release(self._redactor)
        except Exception as error:
            self._note(error)
            return []

    def value(self, value: Any, name: str = "", *, recurs: bool = False) -> Any:
        """Return what may be stored of a value. One that `recurs` mostly repeats earlier ones."""
        if self.keeps_text:
            try:
                return (self._redactor.history if recurs else self._redactor.value)(value)
            except Exception as error:
                self._note(error)
        try:
            return self.clean_words(structure_of(value, name))
        except Exception as error:
            return self._failed(error, value)

    def redacted(self, value: Any) -> Any:
        """Return what the rules leave of a value that is kept even with `content="none"`."""
        try:
            return self._redactor.value(value)
        except Exception as error:
            self._note(error)
            return {}

    def wire(self, lines: str, name: str) -> str:
        return "\n".join(self._wire_line(line, name) for line in lines.split("\n"))

    def word(self, word: str | None) -> str | None:
        """Return a name from the outside, such as a model's, or its size if it may not stay."""
        return word if word is None or (is_token(word) and self.is_clean(word)) else hidden(word)

    def is_clean(self, text: str) -> bool:
        return text in _KNOWN_NAMES or _unless_it_fails(self._leaves_alone, text, False)

    def folder(self, cwd: str | None) -> str | None:
        return cwd and _unless_it_fails(self._folder, cwd, None)

    def clean_words(self, structure: Any) -> Any:
        """Apply the rules to the keys and names that a structure has kept."""
        if isinstance(structure, dict):
            return {
                key if self.is_clean(key) else f"*{at}": self.clean_words(value)
                for at, (key, value) in enumerate(structure.items())
            }
        if isinstance(structure, list):
            return [self.clean_words(item) for item in structure]
        if not isinstance(structure, str) or structure.startswith("[") or self.is_clean(structure):
            return structure
        return hidden(structure)

    def _part(self, name: str, text: str, data: Any, held: HeldText) -> str:
        try:
            # A part such as "41" or " true" is text, although it would parse.
            structure = held.add(name, data if isinstance(data, dict | list | str) else text)
            if not self.keeps_text:
                held.discard()
            return _as_data(self.clean_words(structure))
        except Exception as error:
            return self._failed(error, data)

    def _ctx_of_part(self, ctx: str, data: str, first: dict[str, Any]) -> str:
        """Return what may stay of a part's other keys. Those that change may carry its text too."""
        keys = format.parse_json(ctx, {})
        same = {
            key: value
            for key, value in keys.items()
            if not (key in _TEXT_KEYS or SNAPSHOT_KEY.search(key) or _repeats(data, value))
            and first.setdefault(key, value) == value
        }
        changing = {key: value for key, value in keys.items() if key not in same}
        return _as_data(self.value(same) | self.clean_words(structure_of(changing)))

    def _whole(self, name: str, text: str, data: Any) -> str:
        allowed = self.value(data, name)
        if isinstance(data, dict) and isinstance(allowed, dict) and data.get("type") == name:
            allowed["type"] = name
        if allowed != data:
            return _as_data(allowed)
        # Parsing drops a repeated key, and rounds a long number.
        is_same = isinstance(data, str) or (
            self.keeps_text and not _unless_it_fails(self._redactor.spans, text, True)
        )
        return text if is_same else _as_data(allowed)

    def _wire_line(self, line: str, name: str) -> str:
        """Return what may stay of an SSE line. A comment can be text, so it keeps only its size."""
        field, _, value = line.partition(":")
        if _PLAIN_WIRE.fullmatch(line) or (field == "event" and value.strip() == name):
            return line
        if field == "id" and self.keeps_text:
            return f"id:{self.value(value)}"
        return f"{field if field in ('event', 'id', 'retry') else ''}: {hidden(value or line)}"

    def _note(self, error: Exception) -> None:
        reraise_interrupt(error)
        self._on_error(error)

    def _failed(self, error: Exception, data: Any) -> str:
        self._note(error)
        return hidden(_as_data(data))


def _is_part(event: Event, data: Any) -> bool:
    """Return whether an event's text may go on in other events."""
    if event.name == format.USER_MESSAGE:
        return False
    if not event.verbatim:
        return is_delta(event.name, data)
    if not isinstance(data, dict):
        return True
    result = data.get("result", data.get("error"))
    if "jsonrpc" in data and result is not None:  # whole in MCP, but A2A streams its results
        is_update = isinstance(result, dict) and not _A2A_KEYS.isdisjoint(result)
        return is_update or A2A.recognises("", data)
    return not _WHOLE_EVENTS.fullmatch(event.name) or is_delta(event.name, data)


def _repeats(data: str, value: Any) -> bool:
    return isinstance(value, str) and (value == data or to_json(value).decode() in data)


def _unless_it_fails(rule: Callable[[str], Any], text: str, otherwise: Any) -> Any:
    """Apply a rule, or return `otherwise` if it fails. No content is lost by that."""
    try:
        return rule(text)
    except Exception as error:
        reraise_interrupt(error)
        return otherwise


def _as_data(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
