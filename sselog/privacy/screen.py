"""What may be stored of each kind of content, with redaction on or with `content="none"`.

If a rule fails, the content is reduced to its structure, or to its size. No method raises.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from sselog import format
from sselog.events.values import to_json
from sselog.privacy.held_text import HeldText
from sselog.privacy.redactor import Redactor
from sselog.privacy.structure import DELTA_KEYS, hidden, is_delta, is_token, structure_of
from sselog.settings import Settings

_A2A_KEYS = frozenset({"append", "artifactUpdate", "kind", "statusUpdate"})
_TEXT_KEYS = DELTA_KEYS | {"content", "message", "text"}
_WHOLE_EVENTS = re.compile(
    r"turn\.(?:agent_message|raw_response_item|response\.\w+|shutdown_complete|token_count"
    r"|[\w.]+[._](?:begin|end))"
)
# What sselog and its readers go by, whatever a rule makes of it.
_KNOWN_NAMES = (
    format.USER_MESSAGE, format.TURN_COMPLETED, format.TURN_ABORTED, format.SHUTDOWN,
    "turn.agent_message", "turn.agent_message.delta",
)  # fmt: skip


class Screen:
    """One for the recorder, and one for each session that has identifiers of its own."""

    def __init__(
        self,
        settings: Settings,
        on_error: Callable[[Exception], None],
        identifiers: Iterable[str] = (),
    ) -> None:
        self.mode = "none" if settings.content == "none" else "redacted"
        self.keeps_text = settings.content != "none"
        self._settings, self._on_error = settings, on_error
        self._identifiers: set[str] = set()
        self.add_identifiers((*settings.redact_identifiers, *identifiers), force=True)

    def add_identifiers(self, identifiers: Iterable[str], *, force: bool = False) -> None:
        if force or not self._identifiers.issuperset(identifiers):
            self._identifiers.update(identifiers)
            rules = (*self._settings.redact, *self._settings.redact_patterns)
            self._redactor = Redactor(rules, self._identifiers)
            # Keys and names repeat in every event.
            self._is_clean: Callable[[str], bool] = functools.lru_cache(1024)(
                self._redactor.leaves_alone
            )

    def new_held_text(self) -> HeldText:
        # Twice the cap, so that a text which is not held to its end is cut well before that end.
        return HeldText(2 * self._settings.max_event_bytes + 2**16)

    def is_part(self, name: str, data: Any, *, streamed: bool) -> bool:
        """Whether an event's text may go on in other events."""
        if name == format.USER_MESSAGE:
            return False
        if not streamed:
            return is_delta(name, data)
        if not isinstance(data, dict):
            return True
        result = data.get("result", data.get("error"))
        if "jsonrpc" in data and result is not None:  # whole in MCP, but A2A streams its results
            return isinstance(result, dict) and not _A2A_KEYS.isdisjoint(result)
        return not _WHOLE_EVENTS.fullmatch(name) or is_delta(name, data)

    def context_of_part(self, ctx: str, first: dict[str, Any]) -> str:
        """A part's other keys may carry its text too. Those that never change cannot."""
        keys = format.parse_json(ctx, {})
        same = {
            key: value
            for key, value in keys.items()
            if key not in _TEXT_KEYS and first.setdefault(key, value) == value
        }
        changing = {key: value for key, value in keys.items() if key not in same}
        return _as_data(self.value(same) | self.clean_words(structure_of(changing)))

    def part(self, name: str, text: str, data: Any, held: HeldText) -> str:
        """An event's stored data, with its text moved to `held`."""
        try:
            # A part such as "41" or " true" is text, although it would parse.
            structure = held.add(name, data if isinstance(data, dict | list | str) else text)
            if not self.keeps_text:
                held.discard()
            return _as_data(self.clean_words(structure))
        except Exception as error:
            return self._failed(error, data)

    def whole(self, name: str, text: str) -> str:
        """The stored data of an event that stands alone."""
        data = format.parse_json(text, text)
        screened = self.value(data, name)
        if isinstance(data, dict) and isinstance(screened, dict) and data.get("type") == name:
            screened["type"] = name
        if screened == data and (isinstance(data, str) or self._has_nothing_hidden(text)):
            return text
        return _as_data(screened)

    def value(self, value: Any, name: str = "") -> Any:
        if self.keeps_text:
            try:
                return self._redactor.value(value)
            except Exception as error:
                self._on_error(error)
        try:
            return self.clean_words(structure_of(value, name))
        except Exception as error:
            return self._failed(error, value)

    def release(self, held: HeldText) -> list[dict[str, Any]]:
        try:
            return held.release(self._redactor)
        except Exception as error:
            self._on_error(error)
            return []

    def word(self, word: str | None, otherwise: str | None = None) -> str | None:
        """A name from the outside: an event's, a model's, a stop reason."""
        if word is None or (is_token(word) and self.is_clean(word)):
            return word
        return otherwise or hidden(word)

    def is_clean(self, text: str) -> bool:
        try:
            return text in _KNOWN_NAMES or self._is_clean(text)
        except Exception:  # reported where it costs content
            return False

    def folder(self, cwd: str) -> str | None:
        try:
            return self._redactor.text(cwd)
        except Exception:
            return None

    def _has_nothing_hidden(self, text: str) -> bool:
        """Parsing drops a repeated key, and rounds a long number."""
        try:
            return self.keeps_text and not self._redactor.spans(text)
        except Exception:
            return False

    def clean_words(self, structure: Any) -> Any:
        """The rules also apply to the keys and names that a structure keeps."""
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

    def _failed(self, error: Exception, data: Any) -> str:
        self._on_error(error)
        return hidden(_as_data(data))


def _as_data(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
