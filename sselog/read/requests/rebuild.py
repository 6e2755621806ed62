"""Puts a request together from its parts. `protocol.request_parts` defines their forms."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

from sselog import format as fmt
from sselog.errors import NotStoredError, UnreadableLogError
from sselog.protocol import request_parts as forms
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.endpoints import dialect_of
from sselog.protocol.fingerprint import parts_of
from sselog.protocol.http import MAX_RECORDED
from sselog.protocol.left_out import CREDENTIAL
from sselog.protocol.request_parts import Form, Path
from sselog.protocol.requests import MESSAGE_KEYS
from sselog.read.files.needles import Prefilter, event_needle
from sselog.read.files.scan import Logs
from sselog.read.requests.find import SentCall

_HOLDERS = (fmt.STREAM_START, fmt.REQUEST_PARTS)
_LARGEST = 2**30  # parts that name each other many times over can describe far more
_MOST_REPEATED = 250_000  # values, each of which a reader has to visit
_GAPS_LISTED = 20
_GAP = re.compile(r"\[sselog lost part ([^\]]*)\]|" + fmt.CUT_MARKER.pattern)
_FULL = 'requests="full" would have kept it'
_OMITTED = {
    "setting": 'it was recorded with requests="none"',
    "served": f"the program served this stream; {_FULL}",
    "no_model": f"it was not a request to a model; {_FULL}",
    "unseen": "sselog did not see its body, or had fallen too far behind to keep it",
    "too_deep": "its body is nested more than 90 levels deep",
    "too_large": f"its body takes over {MAX_RECORDED >> 20} MiB",
}
_ALTERED = {
    "nan": "it had NaN or Infinity, which JSON lacks; each is null here",
    "surrogate": "it had half of a surrogate pair, which UTF-8 lacks; each is U+FFFD here",
}
_EARLIER_RELEASE = f"the release that wrote this log kept only its new messages; {_FULL}"
_KEY_OF_MESSAGES = {"openai-responses": "input", "embeddings": "input", "gemini": "contents"}


class Rebuilt(NamedTuple):
    """A request's body, whose equal parts are one object, and how it differs from what was sent."""

    body: Any
    gaps: list[str]  # what was lost
    notes: list[str]  # what was left out on purpose

    def copy_of_body(self) -> Any:
        return orjson.loads(orjson.dumps(self.body))


def rebuild(logs: Logs, call: SentCall) -> Rebuilt:
    if not is_stored(call):
        omitted = as_text(as_object(call.sent.get("request")).get("omitted"))
        why = _OMITTED.get(omitted, omitted) or _EARLIER_RELEASE
        if "sselog.cut" in call.sent:
            why = "its record was cut to max_event_bytes"
        raise NotStoredError(f"the request of {call.name} was not stored: {why}")
    builder = Builder(logs, [call])
    body = builder.body_of(call)
    if forms.root_of(call.sent):
        gaps = list(_gaps(body)) if builder.has_gaps else []
    else:
        gaps = list(_gaps(body)) or _doubts(call.sent, body)
    if len(gaps) > _GAPS_LISTED:
        gaps[_GAPS_LISTED:] = [f"{len(gaps) - _GAPS_LISTED} more parts are gone or cut"]
    return Rebuilt(body, gaps, _notes(call.sent, body))


def is_stored(call: SentCall) -> bool:
    return bool(forms.root_of(call.sent)) or ("params" in call.sent and "request" not in call.sent)


def path_text(path: Path) -> str:
    """Return a path inside a JSON value as jq writes it."""
    steps = (
        f".{step}" if str(step).isidentifier() else f"[{orjson.dumps(step).decode()}]"
        for step in path
    )
    return "." + "".join(steps).removeprefix(".")


def parts_for(logs: Logs, names: Collection[str], *, since: datetime) -> dict[str, Form]:
    """Return these parts and all that they name, as far as the log has them."""
    parts: dict[str, Form] = {}
    wanted = set(names)
    # A request's own file has all of its parts, unless the log has been cut up.
    for earliest, newest_first in ((since, False), (None, True)):
        for held in _parts_by_file(logs, earliest, newest_first) if wanted else ():
            wanted = _take(wanted, held, into=parts)
            if not wanted:
                break
    return parts


def _parts_by_file(
    logs: Logs, since: datetime | None, newest_first: bool
) -> Iterator[dict[str, Form]]:
    holders = Prefilter(map(event_needle, _HOLDERS))
    for files in logs.walk(since, newest_first=newest_first):
        for file in files:
            held: dict[str, Form] = {}
            for record in logs.records_in([file], holders):
                if record.event in _HOLDERS:
                    held |= forms.parts_in(record.event, record.payload)
            yield held


def _take(wanted: set[str], held: dict[str, Form], *, into: dict[str, Form]) -> set[str]:
    """Move the wanted parts, and all that they name, `into` place. Return the ids still lacking."""
    pending, lacking = list(wanted), set()
    while pending:
        name = pending.pop()
        if name in into:
            continue
        if name in held:
            into[name] = held[name]
            pending += forms.ids_in(held[name])
        else:
            lacking.add(name)
    return lacking


class _Built(NamedTuple):
    value: Any
    size: int  # in bytes, roughly
    values: int  # itself, and all that are inside it


class Builder:
    """Reads the parts that some calls need, and builds each part once."""

    def __init__(self, logs: Logs, calls: list[SentCall]) -> None:
        self.has_gaps = False
        self._built: dict[str, _Built] = {}
        self._stored_values = 0  # in all that was built, with each part counted once
        roots = {root for call in calls if (root := forms.root_of(call.sent))}
        self._parts = parts_for(logs, roots, since=min(call.start.time for call in calls))

    def body_of(self, call: SentCall) -> Any:
        root = forms.root_of(call.sent)
        if root is None:
            return _from_full(call.sent)
        try:
            body = self._value(root).value
            orjson.dumps(body)
        except (RecursionError, TypeError):
            raise UnreadableLogError(f"the parts of {call.name} are nested without end") from None
        return body

    def unchecked_body_of(self, call: SentCall) -> Any:
        """Return a body quickly, without checking that it is shallow enough to write as JSON."""
        root = forms.root_of(call.sent)
        return _from_full(call.sent) if root is None else self._value(root).value

    def _value(self, form: Form) -> _Built:
        if isinstance(form, str):
            if form not in self._built:
                self._built[form] = (
                    self._value(self._parts[form]) if form in self._parts else self._lost(form)
                )
            return self._built[form]
        kind = forms.kind_of(form)
        if isinstance(form, dict):
            members = {key: self._value(member) for key, member in form.items()}
            holder = self._holder(members.values(), sum(map(len, form)))
            return holder._replace(value={key: each.value for key, each in members.items()})
        if kind in (forms.LIST, forms.RUN):
            items = list(map(self._value, form[1:]))
            holder = self._holder(items, 0)
            for item, each in zip(form[1:], items, strict=True):
                is_run = isinstance(item, str) and forms.kind_of(self._parts.get(item)) == forms.RUN
                holder.value.extend(each.value if is_run else [each.value])
            return holder
        if kind in (forms.IS, forms.CUT) and len(form) == 2:
            self.has_gaps |= kind == forms.CUT
            return self._leaf(form[1])
        return self._lost("of an unknown form")

    def _lost(self, name: str) -> _Built:
        self.has_gaps = True
        return self._leaf(f"[sselog lost part {name}]")

    def _leaf(self, value: Any) -> _Built:
        leaf = _Built(value, len(orjson.dumps(value)), _values_in(value))
        self._stored_values += leaf.values
        return leaf

    def _holder(self, inner: Collection[_Built], own_size: int) -> _Built:
        """Return an empty list, with the measures that it will have once it is filled."""
        self._stored_values += 1
        size, values = (
            own_size + sum(each.size for each in inner),
            1 + sum(each.values for each in inner),
        )
        if values > self._stored_values + _MOST_REPEATED:
            raise UnreadableLogError(f"the request's parts repeat over {_MOST_REPEATED:,} values")
        if size > _LARGEST:
            raise UnreadableLogError("the request's parts add up to more than 1 GiB")
        return _Built([], size, values)


def _values_in(value: Any) -> int:
    """Count a value and all that are inside it."""
    if isinstance(value, dict):
        return 1 + sum(map(_values_in, value.values()))
    if isinstance(value, list):
        return 1 + sum(map(_values_in, value))
    return 1


def _texts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*path, step))


def _gaps(body: Any) -> Iterator[str]:
    for path, text in _texts(body):
        if found := _GAP.search(text[-80:]):
            if found[2]:
                yield f"{path_text(path)} lost {found[2]} bytes to max_event_bytes"
            else:
                yield f"{path_text(path)} is gone: part {found[1]} is not in the log"


def _notes(sent: Json, body: Any) -> list[str]:
    texts = list(_texts(body))
    notes = [
        f"{path_text(path)} could hold a credential, which was left out"
        for path, text in texts
        if text.endswith(CREDENTIAL)
    ][:_GAPS_LISTED]
    altered = as_object(sent.get("request")).get("altered")
    if isinstance(altered, list):
        notes += [note for kind, note in _ALTERED.items() if kind in altered]
    if sent.get("privacy") == "redacted":
        notes.append("it was stored with redaction")
    elif any(fmt.HIDDEN_MARKER.fullmatch(text) for _, text in texts):
        notes.append("its texts were stored only as their sizes")
    return notes


def _path_of(sent: Json) -> str:
    try:
        return urlsplit(as_text(sent.get("url"))).path
    except ValueError:
        return ""


def _from_full(sent: Json) -> Any:
    """Put together the body of a request from the first release's log.

    That kept `params` and `messages`, but not the name or the shape of the latter. So each is
    tried.
    """
    params, messages = as_object(sent.get("params")), as_objects(sent.get("messages"))
    shapes = [messages, *messages[:1], *(each.get("content") for each in messages[:1])]
    bodies = [params | {key: shape} for key in MESSAGE_KEYS for shape in shapes]
    if fitting := next((body for body in (params, *bodies) if not _doubts(sent, body)), None):
        return fitting
    key = _KEY_OF_MESSAGES.get(dialect_of(_path_of(sent)) or "", "messages")
    return params | {key: messages} if messages and "request" not in params else params


def _doubts(sent: Json, body: Any) -> list[str]:
    """Return a warning unless the stored digests show that this body is the one that was sent."""
    try:
        if parts_of(_path_of(sent), body) == sent.get("parts"):
            return []
    except (TypeError, RecursionError):
        pass
    return [
        "the release that wrote this log kept too little to show that this is the whole request"
    ]
