import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import subprocess
from unittest.mock import MagicMock

import pandas as pd
import pydantic
import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

from sselog.processors import JSONLRenderer
from support import payload, program
from support.logs import agents_own, written


class Model(pydantic.BaseModel):
    name: str
    key: pydantic.SecretStr


@dataclasses.dataclass(slots=True)
class Point:
    x: int
    never_set: int = dataclasses.field(init=False)


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __eq__ = __bool__ = __hash__ = lambda *_: 1 / 0


def cycle():
    loop = [1]
    loop.append(loop)
    return loop


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"in": value}
    return value


KNOWN = [
    (Model(name="a", key="hush"), {"name": "a", "key": "SecretStr('**********')"}),
    (Point(1), {"x": 1, "never_set": None}),
    (b"caf\xc3\xa9\xff", "café\\xff"),
    ({3}, [3]),
    (collections.namedtuple("Pair", "a b")(1, 2), [1, 2]),
    ({1: "a", "1": "b", None: 0, (1, 2): 0}, {"1": "a", "1~1": "b", "null": 0, "[1,2]": 0}),
    (float("nan"), None),
    (2**70, str(2**70)),
    (cycle(), [1, "[sselog: a cycle]"]),
    ("a\ud83db", "a\ufffdb"),
    ("\ud83d\ude00", "😀"),
    ('q"\\ %s %b \u2028\n', 'q"\\ %s %b \u2028\n'),
    (Hostile(), "<Hostile: repr raised RuntimeError>"),
    (datetime.date(2026, 1, 2), "2026-01-02"),
    (decimal.Decimal("1.10"), "1.10"),
    (pathlib.PurePosixPath("/a"), "/a"),
    (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
]


@pytest.mark.parametrize(("value", "stored"), KNOWN, ids=range(len(KNOWN)))
def test_an_awkward_value_is_stored_like_this_every_time(rec, value, stored):
    for _ in range(3):
        structlog.get_logger().info("turn.value", value=value)
    assert [payload(record) for record in written(rec, "turn.value")] == [{"value": stored}] * 3


def test_jq_and_pandas_read_whatever_was_logged(rec, log_path):
    values = [value for value, _ in KNOWN]
    values += [nested(99), nested(150), nested(5000), 10**5000, MagicMock(), object, pd.Series([1])]
    log = structlog.get_logger()
    for value in values:
        log.info("turn.value", value=value)
        log.info("other", sse=[value], also=value)
        log.info("turn.ids", sid=value, turn_id=value, level=value)
        log.info("turn.ids", sid=value)
        log.info(value if value is not None else "", sse=1)
    found = written(rec)
    assert len(agents_own(found)) == 5 * len(values)
    assert rec.stats().errors == 0
    parsed = subprocess.run(
        [program("jq"), "-c", '.line[6:], (.ctx // "0") | fromjson | type', log_path],
        capture_output=True,
        check=True,
    )
    assert (
        parsed.stdout.count(b"\n") == 2 * len(found) == 2 * len(pd.read_json(log_path, lines=True))
    )


def test_an_iterator_is_not_consumed_and_later_changes_are_not_seen(rec):
    numbers, changing = iter([1, 2]), ["before"]
    structlog.get_logger().info("turn.value", numbers=numbers, changing=changing)
    changing[0] = "after"
    assert list(numbers) == [1, 2]
    assert payload(written(rec, "turn.value")[0])["changing"] == ["before"]


ANYTHING = st.recursive(
    st.none() | st.integers() | st.floats() | st.binary() | st.text(st.characters()) | st.dates(),
    lambda inner: (
        st.lists(inner)
        | st.frozensets(st.integers())
        | st.dictionaries(st.integers() | st.text(st.characters()) | st.binary(), inner)
    ),
)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(ANYTHING, PLAIN)
def test_any_value_gives_one_strict_line_and_spoils_none_beside_it(anything, plain):
    line = JSONLRenderer()(None, "info", {"anything": anything, "plain": plain})
    assert b"\n" not in line.encode()
    assert json.loads(line, parse_constant=pytest.fail)["plain"] == plain
