"""Turns any Python value into JSON that jq and pandas read, without raising or changing it."""

import dataclasses
import datetime
import decimal
import enum
import os
import uuid
from collections import deque
from collections.abc import Mapping, Set
from typing import Any

import orjson

from sselog.format import well_formed
from sselog.interrupts import raise_as_interrupt, reraise_interrupt
from sselog.large_json import LARGE, write_json

# jq 1.6 reads 256 levels, and an object counts twice.
MAX_DEPTH = 100
# Shared references can describe far more values than fit in memory.
_MAX_VALUES = 2_000_000
_ORJSON_DEPTH = 254
_SEQUENCES = (list, tuple)
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


def to_json(value: Any) -> bytes:
    try:
        if not _has_much_text(value):
            text = orjson.dumps(value, _simplify_if_small, _OPTIONS)
            if len(text) <= 2 * MAX_DEPTH or _is_shallow(value, text):
                return text
    except orjson.JSONEncodeError as error:
        _reraise_wrapped_interrupt(error)
    return write_json(_Copier().copy(value, 0))


def to_text(value: Any) -> str:
    try:
        return well_formed(str.__str__(value) if isinstance(value, str) else str(value))
    except Exception as error:
        reraise_interrupt(error)
        return _describe(value)


def _has_much_text(value: Any) -> bool:
    """It runs none of the host's code, as `isinstance` and `len` could for a subclass."""
    size, pending, seen = 0, [value], set()
    for item in pending:
        kind = type(item)
        if kind is str:
            size += len(item)
        elif kind is int or kind is float or id(item) in seen:
            continue
        elif issubclass(kind, dict):
            seen.add(id(item))
            pending += dict.values(item)
        elif issubclass(kind, _SEQUENCES):
            seen.add(id(item))
            pending += list.copy(item) if issubclass(kind, list) else tuple.__iter__(item)
        elif issubclass(kind, str):
            size += str.__len__(item)
    return size > LARGE


def _simplify_if_small(value: Any) -> Any:
    """A large value can hide in a model or in bytes, and orjson must not get it whole."""
    simpler = _simplify(value)
    if _has_much_text(simpler):
        raise OverflowError
    return simpler


def _simplify(value: Any) -> Any:
    """One step toward JSON. Iterators are described, never consumed."""
    kind = type(value)
    try:
        if issubclass(kind, bytes | bytearray | memoryview):
            return bytes(value).decode("utf-8", "backslashreplace")
        if hasattr(kind, "model_dump"):
            return _model_fields(value)
        if dataclasses.is_dataclass(kind):
            return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
        if issubclass(kind, Mapping):
            return dict(value)
        if issubclass(kind, Set | tuple | deque):
            return list(value)
        if issubclass(kind, datetime.date | datetime.time):
            return value.isoformat()
        if issubclass(kind, enum.Enum):
            return value.value
        if issubclass(kind, float):
            return float(value)
        if issubclass(kind, uuid.UUID | decimal.Decimal | os.PathLike | datetime.timedelta):
            return str(value)
        if kind.__module__ == "numpy" and value.size <= _MAX_VALUES:
            return value.tolist()
    except Exception as error:
        reraise_interrupt(error)
    return _describe(value)


def _reraise_wrapped_interrupt(error: orjson.JSONEncodeError) -> None:
    """`_simplify` lets nothing else out. orjson wraps it, and drops its traceback."""
    ours = UnicodeError | OverflowError | RecursionError | MemoryError
    if error.__cause__ is not None and not isinstance(error.__cause__, ours):
        raise_as_interrupt(error.__cause__)


def _model_fields(model: Any) -> Any:
    try:
        return model.model_dump(warnings=False)
    except Exception as error:  # a cycle, or a serialiser that fails
        reraise_interrupt(error)
        return dict(vars(model))


def _describe(value: Any) -> str:
    try:
        return well_formed(repr(value))
    except Exception as error:
        reraise_interrupt(error)
        return f"<{type(value).__name__}: repr raised {type(error).__name__}>"


def _is_shallow(value: Any, text: bytes) -> bool:
    if text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return True
    # Using up orjson's own limit is many times quicker than walking the value.
    for _ in range(_ORJSON_DEPTH - MAX_DEPTH):
        value = [value]
    try:
        orjson.dumps(value, _simplify, _OPTIONS)
    except orjson.JSONEncodeError as error:
        _reraise_wrapped_interrupt(error)
        return False
    return True


class _Copier:
    """The careful way, for what orjson refuses or must not get whole."""

    def __init__(self) -> None:
        self._ancestors: set[int] = set()
        self._budget = _MAX_VALUES

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._budget -= 1
        if value is None or kind is bool or kind is float:
            return value
        if issubclass(kind, str):
            return to_text(value)
        if issubclass(kind, int):
            return _integer(int.__int__(value))
        if id(value) in self._ancestors:
            return "[sselog: a cycle]"
        if depth >= MAX_DEPTH or self._budget < 0:
            return "[sselog: nested too deep]" if self._budget >= 0 else "[sselog: too many values]"
        self._ancestors.add(id(value))
        try:
            if issubclass(kind, dict):
                return self._copy_dict(value, depth + 1)
            if issubclass(kind, list):
                return [self.copy(item, depth + 1) for item in list.copy(value)]
            return self.copy(_simplify(value), depth)
        except Exception as error:
            reraise_interrupt(error)
            return f"<{kind.__name__}: {type(error).__name__}>"
        finally:
            self._ancestors.discard(id(value))

    def _copy_dict(self, value: dict[Any, Any], depth: int) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        for key, item in list(dict.items(value)):
            name = self.copy(key, depth)
            name = name if isinstance(name, str) else orjson.dumps(name).decode()
            while name in copied:  # 1 and "1" are different keys
                name += f"~{len(copied)}"
            copied[name] = self.copy(item, depth)
        return copied


def _integer(value: int) -> int | str:
    if -(2**63) <= value < 2**64:
        return value
    # Writing decimal digits takes quadratic time, and Python refuses past 4,300 of them.
    return str(value) if value.bit_length() < 14_000 else hex(value)
