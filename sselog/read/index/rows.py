"""Converts a `Turn` to the form that the index stores, and back.

That form is JSON, since a pickle in a copied folder could run code.
"""

import json
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

import orjson

from sselog.read.pricing.charges import Billing, Charge, ReadersPrices
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import Feedback, Stream, Turn

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

_OF_A_STREAM = [each.name for each in fields(Stream) if each.name != "_prices"]
_OF_A_TURN = [each.name for each in fields(Turn) if each.name != "_prices"]
_values_of_stream, _values_of_turn = attrgetter(*_OF_A_STREAM), attrgetter(*_OF_A_TURN)


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def time_at(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def stored_form(turn: Turn) -> bytes:
    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
    try:
        return orjson.dumps(_values_of_turn(turn), _simplified, options)
    except orjson.JSONEncodeError:  # A sum of counts has passed 64 bits.
        return json.dumps(_values_of_turn(turn), default=_simplified).encode()


def _simplified(value: Any) -> Any:
    if isinstance(value, datetime):
        return microseconds(value)
    return _values_of_stream(value) if isinstance(value, Stream) else tuple(value)


def turn_from(stored: bytes, prices: ReadersPrices) -> Turn:
    values = dict(zip(_OF_A_TURN, orjson.loads(stored), strict=True))
    values |= {
        "time": time_at(values["time"]),
        "streams": [_stream_from(each, prices) for each in values["streams"]],
        "charges": [_charge_from(Charge(*each)) for each in values["charges"]],
        "feedback": [Feedback(time_at(time), *rest) for time, *rest in values["feedback"]],
        "_key": TurnKey(*values["_key"]),
    }
    return Turn(**values, _prices=prices)


def _stream_from(stored: list[Any], prices: ReadersPrices) -> Stream:
    values = dict(zip(_OF_A_STREAM, stored, strict=True))
    values |= {"time": time_at(values["time"]), "_billing": Billing(*values["_billing"])}
    return Stream(**values, _prices=prices)


def _charge_from(stored: Any) -> Charge:
    charge: Charge = stored._replace(time=time_at(stored.time), billing=Billing(*stored.billing))
    return charge
