"""Bends JSON values, event lists and bytes, as the fuzzer's input directs."""

import json
from collections.abc import Iterator
from typing import Any

import seeds
from atheris import FuzzedDataProvider as Choices
from scripted import Event

_ODD_VALUES = [
    json.dumps(value)
    for value in (
        *(None, True, False, 0, 1, -1, 1.5, 2**53 - 1, 2**63, 2**64, 10**30, 1e308, float("nan")),
        *("", " ", "\n", "\\", '"', "\0", "\ud83d", "\u2028", "{}", "[DONE]", "error", "x" * 5000),
        *([], {}, [None], [[]], [{}], {"message": "m"}, {"error": {"message": "m"}}),
    )
] + ['{"a":' * depth + "1" + "}" * depth for depth in (100, 252, 300)]


def pick(choices: Choices, options: Any) -> Any:
    return options[choices.ConsumeIntInRange(0, len(options) - 1)]


def _slots(value: Any, depth: int = 12) -> Iterator[tuple[Any, Any]]:
    """Every (container, key) inside a value."""
    if isinstance(value, dict | list) and depth:
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key], depth - 1)


_KNOWN = [slot for text in seeds.STREAMS + seeds.REQUESTS for slot in _slots(json.loads(text))]
_FIELDS = sorted(
    {
        (key, text)
        for holder, key in _KNOWN
        if isinstance(key, str) and len(text := json.dumps(holder[key])) < 200
    }
)


def bend_value(choices: Choices, value: Any) -> None:
    """Changes one place in a JSON object or array."""
    if not (slots := list(_slots(value))):
        return
    holder, key = pick(choices, slots)
    match choices.ConsumeIntInRange(0, 5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = json.loads(pick(choices, _ODD_VALUES))
        case 2:
            holder[key] = choices.ConsumeUnicode(12)
        case 3:
            other, other_key = pick(choices, slots)
            holder[key] = json.loads(json.dumps(other[other_key]))
        case 4:
            holder[key] = [holder[key]]
        case _:  # a field that some provider does send, in the wrong place
            name, text = pick(choices, _FIELDS)
            holder[name if isinstance(holder, dict) else key] = json.loads(text)


def bent_events(choices: Choices) -> list[Event]:
    events = json.loads(pick(choices, seeds.STREAMS))
    for _ in range(choices.ConsumeIntInRange(0, 8)):
        at = choices.ConsumeIntInRange(0, len(events) - 1)
        match choices.ConsumeIntInRange(0, 9):
            case 0 if len(events) > 1:
                del events[at]
            case 1:
                events.insert(at, json.loads(json.dumps(pick(choices, events))))
            case 2:
                events.insert(at, pick(choices, json.loads(pick(choices, seeds.STREAMS))))
            case 3:
                events[at][0] = pick(choices, ["", "error", "sselog.stream_end", events[0][0]])
            case 4:
                events[at][1] = pick(choices, _ODD_VALUES)
            case 5:  # another event's data, under this one's name
                other = pick(choices, json.loads(pick(choices, seeds.STREAMS)))
                events[at][1] = other[1]
            case _:
                bend_value(choices, events[at][1])
    return events


def bent_request(choices: Choices) -> Any:
    body = json.loads(pick(choices, seeds.REQUESTS))
    for _ in range(choices.ConsumeIntInRange(0, 6)):
        bend_value(choices, body)
    return body


def bent_bytes(choices: Choices, raw: bytes) -> bytes:
    for _ in range(choices.ConsumeIntInRange(0, 3)):
        at = choices.ConsumeIntInRange(0, len(raw))
        put = pick(choices, [b"", b"\n", b"\r", b"\n\n", b'"', b"\\", choices.ConsumeBytes(3)])
        raw = raw[:at] + put + raw[at + pick(choices, [0, 1, 7, len(raw)]) :]
    return raw


def in_chunks(choices: Choices, raw: bytes) -> list[bytes]:
    count = choices.ConsumeIntInRange(0, 8)
    cuts = sorted(choices.ConsumeIntInRange(0, len(raw)) for _ in range(count))
    return [raw[start:end] for start, end in zip([0, *cuts], [*cuts, len(raw)], strict=True)]
