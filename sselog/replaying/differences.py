"""How a request differs from the recorded ones: for an error's message, and for `ignore`."""

import os.path
import re
from collections.abc import Iterable
from typing import Any

from sselog.errors import SettingError
from sselog.large_json import json_pieces
from sselog.protocol import endpoints, requests
from sselog.protocol.dialects.base import Json, as_object, as_objects
from sselog.protocol.fingerprint import fingerprint
from sselog.protocol.http import Request
from sselog.protocol.left_out import without_body_credentials
from sselog.protocol.markers import without_ids
from sselog.replaying.recording import Recording

Pattern = str | re.Pattern[str]

_SHOWN = 60


class Ignored:
    """What may differ: the text that a pattern matches, and a field whose whole name it matches."""

    def __init__(self, patterns: Pattern | Iterable[Pattern]) -> None:
        is_several = isinstance(patterns, Iterable) and not isinstance(patterns, str)
        given: Any = patterns if is_several else [patterns]
        self.patterns = [_compiled(each) for each in given]

    def is_all_that_differs(
        self, request: Request, parts: dict[str, str], recording: Recording, stored: Json
    ) -> bool:
        """Return whether a request differs from a recording only in what is ignored.

        `stored` is the recorded request's body. A field that it lacks cannot be compared.
        """
        if not recording.fingerprint or not _has_same_address(request, recording, stored):
            return False
        sent = as_object(without_body_credentials(request.body))
        changed = _changed(parts, recording)
        return bool(changed) and all(self.covers(key, stored, sent) for key in changed)

    def covers(self, key: str, stored: Json, sent: Json) -> bool:
        """Return whether a changed field of the body differs only in what is ignored."""
        if self._names(key):
            return True
        if not (self.patterns and key in stored and key in sent):
            return False
        return _text(self.without(stored[key])) == _text(self.without(sent[key]))

    def without(self, value: Any) -> Any:
        """Return a copy of parsed JSON that lacks whatever may differ."""
        if isinstance(value, dict):
            return {key: self.without(item) for key, item in value.items() if not self._names(key)}
        if isinstance(value, list):
            return [self.without(item) for item in value]
        if isinstance(value, str):
            for pattern in self.patterns:
                value = pattern.sub("", value)
        return value

    def _names(self, key: str) -> bool:
        return any(pattern.fullmatch(key) for pattern in self.patterns)


def _compiled(pattern: Any) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise SettingError(f"bad ignore: expected regular expressions, got {pattern!r}")
    try:
        return re.compile(pattern)
    except re.error as error:
        raise SettingError(f"bad ignore: {pattern!r} is no regular expression: {error}") from None


def _has_same_address(request: Request, recording: Recording, stored: Json) -> bool:
    """Return whether the request goes where the recorded one went.

    The log keeps only some of a query, so away from models' APIs the fingerprint must tell.
    """
    if request.is_model_call:
        return endpoint_of(request) == endpoint_of(recording.sent)
    return fingerprint(request.method, request.target, stored) == recording.fingerprint


def endpoint_of(request: Request) -> str:
    return f"{request.method} {endpoints.endpoint_of(request.path)}"


def _endpoints(request: Request, recording: Recording) -> tuple[str, str]:
    return endpoint_of(recording.sent), endpoint_of(request)


def _changed(parts: dict[str, str], recording: Recording) -> list[str]:
    recorded = as_object(recording.request.get("parts"))
    return sorted(
        key for key in parts.keys() | recorded.keys() if parts.get(key) != recorded.get(key)
    )


def _messages(request: Request, recording: Recording) -> tuple[str, str]:
    """Return the recorded messages, and the request's that correspond to them, as text."""
    sent = requests.messages_of(request.body)
    sent = sent if "params" in recording.request else requests.new_messages(sent)
    return _text(as_objects(recording.request.get("messages"))), _text(sent)


def distance(request: Request, parts: dict[str, str], recording: Recording) -> tuple[Any, ...]:
    """Return a key that sorts recordings by how much they differ from the request."""
    then, now = _messages(request, recording)
    alike = _shared_start(then, now) + _shared_start(then[::-1], now[::-1])
    other_endpoint = len(set(_endpoints(request, recording))) > 1
    return other_endpoint, then != now, len(_changed(parts, recording)), recording.used, -alike


def differences(
    request: Request, parts: dict[str, str], recording: Recording, stored: Json, ignored: Ignored
) -> list[str]:
    """Describe each field that differs in more than what is ignored."""
    recorded, found = recording.request, []
    then, now = _endpoints(request, recording)
    if then != now:
        found.append(f"the endpoint: {_contrast(then, now)}")
    known = {"model": recorded.get("model"), **as_object(recorded.get("params")), **stored}
    sent = as_object(without_body_credentials(request.body))
    for key in _changed(parts, recording):
        if ignored.covers(key, stored, sent):
            continue
        then, now = _messages(request, recording)
        if key not in as_object(recorded.get("parts")) or key not in parts:
            found.append(f"{key}, which is {'new' if key in parts else 'missing'}")
        elif key in known:
            found.append(f"{key}: {_contrast_of_values(known[key], sent.get(key), ignored)}")
        elif key not in requests.MESSAGE_KEYS or recorded.get("messages") is None:
            found.append(key)
        elif then != now:
            found.append(f"{key}: {_contrast(then, now)}")
        else:
            found.append(f"{key}, before the newest ones, which are all that the log has")
    return found or ["its path or query, which the log does not keep whole"]


def _text(value: Any) -> str:
    return without_ids(b"".join(json_pieces(value, sort_keys=True))).decode()


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are not paths


def _contrast_of_values(recorded: Any, sent: Any, ignored: Ignored) -> str:
    compared = [ignored.without(recorded), ignored.without(sent)]
    then, now = map(_text, compared)
    if then == now:
        return "a credential"
    is_shortened = compared != [recorded, sent]
    return _contrast(then, now) + (" (both without what is ignored)" if is_shortened else "")


def _contrast(then: str, now: str) -> str:
    """Show both texts around the place where they first differ."""
    start = max(_shared_start(then, now) - _SHOWN // 2, 0)
    return f"recorded {_excerpt(then, start)}, now {_excerpt(now, start)}"


def _excerpt(text: str, start: int) -> str:
    opening = "…" if start else ""
    closing = "…" if len(text) > start + _SHOWN else ""
    return opening + text[start : start + _SHOWN] + closing
