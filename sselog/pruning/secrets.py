"""Masks the credentials in stored records, as the recorder does in new ones.

A first pass reads the whole store. It joins the texts that came in parts, and works out which
hashes of prompts and digests of streams will change. The edit then needs only one line at a time.
"""

import codecs
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from blake3 import blake3

from sselog import format as fmt
from sselog.credentials import Masker
from sselog.events.event import Event
from sselog.events.masking import Masking, SplitTexts, part_in
from sselog.events.values import to_json
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.protocol.request_parts import CUT, IS, LIST, RUN, Form, kind_of
from sselog.read.files.scan import Logs
from sselog.read.record import Record, parse_line

_DIGEST = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
_MOST_FOLLOWED = 10_000  # streams and turns at once


@dataclass
class Found:
    """One credential, where it was first stored."""

    kind: str
    file: Path
    record: Record
    copies: int = 0


@dataclass
class _Followed:
    """A stream, or one turn's log calls."""

    texts: SplitTexts[Record]
    stored_digest: blake3 = field(default_factory=blake3)
    masked_digest: blake3 = field(default_factory=blake3)


class SecretsPlan:
    """What is to be masked in one store."""

    def __init__(self, logs: Logs) -> None:
        self.found: dict[str, Found] = {}  # by the credential itself, which goes nowhere
        self.joined_data: dict[Hashable, str] = {}  # of the events that hold a part of one
        self.new_digests: dict[bytes, bytes] = {}
        self._masking = Masking(is_on=True, masker=Masker(self._note))
        self._followed: dict[Hashable, _Followed] = {}
        for source in chain.from_iterable(logs.walk()):
            self._file = source.path
            for line in logs.lines(source):
                for record in line.records:
                    self._read(record)
        for key in list(self._followed):
            self._stop_following(key)

    def _note(self, kind: str, credential: str) -> None:
        self.found.setdefault(credential, Found(kind, self._file, self._record)).copies += 1

    def _read(self, record: Record) -> None:
        self._record, event, key = record, _event_of(record), _series_of(record)
        is_own = record.event.startswith(fmt.RESERVED_PREFIX) and record.event != fmt.RESPONSE
        if record.event == fmt.STREAM_END and key in self._followed:
            followed = self._stop_following(key)
            self._replace(followed.stored_digest.hexdigest(), followed.masked_digest.hexdigest())
        if is_own:
            _mask_event(event, self._masking)
            return
        if key not in self._followed:
            self._follow(key)
        is_part = record.event not in (fmt.USER_MESSAGE, fmt.RESPONSE)
        self._followed[key].texts.add(event, record, part_in(event) if is_part else None)

    def _follow(self, key: Hashable) -> None:
        if len(self._followed) >= _MOST_FOLLOWED:
            self._stop_following(next(iter(self._followed)))
        self._followed[key] = _Followed(SplitTexts(self._masking, self._take_decided))

    def _stop_following(self, key: Hashable) -> _Followed:
        self._followed[key].texts.release(is_complete=True)
        return self._followed.pop(key)

    def _take_decided(self, event: Event, record: Record) -> None:
        self._record = record
        if event.data != fmt.data_of(record.line):
            self.joined_data[_identity_of(record)] = event.data
        _mask_event(event, self._masking)
        followed = self._followed[_series_of(record)]
        followed.stored_digest.update(fmt.digested(record.event, record.line).encode())
        followed.masked_digest.update(fmt.digested(event.name, fmt.line_of(event.data)).encode())
        if record.event == fmt.USER_MESSAGE:
            messages = fmt.message_of(record.data), event.message
            facts = record.t, str(record.pid), record.sid
            self._replace(*(fmt.user_msg_hash(message, *facts) for message in messages))

    def _replace(self, stored: str, masked: str) -> None:
        """Note a digest that masking changes. One that was wrong before stays wrong."""
        if stored != masked:
            self.new_digests[stored.encode()] = masked.encode()


class SecretsEdit:
    """An edit that masks one file."""

    def __init__(self, plan: SecretsPlan) -> None:
        self.masked = 0  # records
        self.has_changed = False
        self._plan, self._masking = plan, Masking(is_on=True)

    def edited(self, line: bytes) -> bytes:
        stored = fmt.parse_json(line.removeprefix(codecs.BOM_UTF8))
        records = parse_line(line)[0]
        if isinstance(stored, dict) and records:
            edited = self._masked_record(stored, records[0]) or line
        else:  # a damaged line is masked as the text that it is
            text = self._masking.text(line.decode(errors="surrogateescape"))
            edited = text.encode(errors="surrogateescape")
        self.masked += edited != line
        if digests := self._plan.new_digests:
            edited = _DIGEST.sub(lambda old: digests.get(old[0], old[0]), edited)
        self.has_changed |= edited != line
        return edited

    def _masked_record(self, stored: Json, record: Record) -> bytes | None:
        event = _event_of(record)
        event.data = self._plan.joined_data.get(_identity_of(record), event.data)
        _mask_event(event, self._masking)
        before = {"event": record.event, "wire": record.wire, "ctx": record.ctx}
        after = {"event": event.name, "wire": event.wire, "ctx": event.ctx}
        changes = {key: after[key] for key in after if after[key] != before[key]}
        if event.data != fmt.data_of(record.line):
            changes["line"] = fmt.line_of(event.data)
        return orjson.dumps(stored | changes) + b"\n" if changes else None


def _event_of(record: Record) -> Event:
    event = Event(record.event, fmt.data_of(record.line), record.sid, record.stream, record.wire)
    event.ctx = record.ctx
    event.verbatim = record.stream is not None or '"payload":' not in record.line[:400]
    return event


def _series_of(record: Record) -> Hashable:
    return record.stream or (record.run, record.pid, record.flow_id)


def _identity_of(record: Record) -> Hashable:
    return record.flow_id, record.data_count, record.t, record.line


def _mask_event(event: Event, masking: Masking) -> None:
    mask_payload = _PAYLOAD_MASKS.get(event.name)
    data = as_object(fmt.parse_json(event.data)) if mask_payload else {}
    if not (mask_payload and isinstance(payload := data.get("payload"), dict)):
        masking.apply(event)
    elif (masked := mask_payload(payload, masking)) != payload:
        event.data = to_json(data | {"payload": masked}).decode()


def _masked_start(payload: Json, masking: Masking) -> Json:
    """Mask a stream's start, but not the ids and digests in it that only look like keys."""
    plain = {key: value for key, value in payload.items() if key not in ("parts", "request")}
    if "context" in plain:
        plain["context"] = masking.by_name(plain["context"])
    masked: Json = payload | masking.value(plain)
    request = as_object(payload.get("request"))
    if "parts" in request:
        masked["request"] = _masked_parts(request, masking)
    return masked


def _masked_parts(holder: Json, masking: Masking) -> Json:
    parts = as_object(holder.get("parts"))
    # A long value is a part of its own, away from the name that gives it away.
    names = {
        as_text(member): name for form in parts.values() for name, member in as_object(form).items()
    }
    masked = {
        part: _masked_form(form, names.get(part, ""), masking) for part, form in parts.items()
    }
    return holder | {"parts": masked}


def _masked_form(form: Form, name: str, masking: Masking) -> Form:
    if isinstance(form, dict):
        return {key: _masked_form(member, key, masking) for key, member in form.items()}
    if kind_of(form) in (IS, CUT) and len(form) == 2:
        return [form[0], *masking.value({name: form[1]}).values()]
    if kind_of(form) in (LIST, RUN):
        return [form[0], *(_masked_form(item, "", masking) for item in form[1:])]
    return form


def _masked_tags(payload: Json, masking: Masking) -> Json:
    return payload | {"tags": masking.value(masking.by_name(payload.get("tags")))}


_PAYLOAD_MASKS: dict[str, Callable[[Json, Masking], Any]] = {
    fmt.STREAM_START: _masked_start,
    fmt.REQUEST_PARTS: _masked_parts,
    fmt.TAGS: _masked_tags,
    fmt.VECTORS: lambda payload, masking: payload,  # Packed numbers can look like a key.
}
