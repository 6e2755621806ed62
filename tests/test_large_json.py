"""Reading and writing in pieces gives what orjson gives for the whole."""

import json
import random

import orjson
import pytest
from blake3 import blake3

from sselog import large_json
from sselog.format import CUT_MARKER, parse_json
from sselog.protocol.fingerprint import fingerprint

LETTERS = ['"', "\\", "\n", ",", "]", "}", "[", "{", ":", " ", "é", "😀", "abc", "\x01", "\\u00"]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(large_json, "LARGE", 0)
    monkeypatch.setattr(large_json, "_PIECE", 40)


def any_value(dice, depth=0):
    def text():
        return "".join(dice.choices(LETTERS, k=dice.choice([0, 2, 9, 60])))

    kind = dice.randrange(5 if depth < 4 else 3)
    if kind < 2:
        return text()
    if kind == 2:
        return dice.choice([None, True, False, 0, -12, 1.5, 1e21, 2**70, float("nan"), "\ud83d"])
    items = [any_value(dice, depth + 1) for _ in range(dice.randrange(7))]
    return items if kind == 3 else {text(): item for item in items}


def test_any_value_is_read_and_written_as_a_whole_one_is(small_pieces):
    for seed in range(400):
        dice = random.Random(seed)
        text = json.dumps(any_value(dice), ensure_ascii=seed % 2, indent=dice.choice([None, 1]))
        value = parse_json(text, "invalid")
        assert large_json.read_json(text, "invalid") == value, seed
        assert large_json.write_json(value) == orjson.dumps(value), seed
        in_order = b"".join(large_json.json_pieces(value, sort_keys=True))
        assert in_order == orjson.dumps(value, option=orjson.OPT_SORT_KEYS), seed


def test_damaged_text_is_refused_as_a_whole_one_is(small_pieces):
    for seed in range(1500):
        dice = random.Random(seed)
        text = json.dumps([any_value(dice), any_value(dice)])
        at = dice.randrange(len(text))
        damaged = text[:at] + dice.choice(["", ",", ", ,", "]", "}", '"', ":"]) + text[at + 1 :]
        assert large_json.read_json(damaged, "invalid") == parse_json(damaged, "invalid"), seed


def test_a_fingerprint_ignores_a_receipt_that_lies_across_two_pieces(small_pieces):
    for padding in range(45):
        body = {"a": "x" * padding + "[sselog:m0123456789abcdefghjkm]"}
        canonical = '{"body":{"a":"%s[sselog:]"},"endpoint":"POST /ask"}' % ("x" * padding)
        assert fingerprint("POST", "/ask", body) == blake3(canonical.encode()).hexdigest()


def test_an_outline_keeps_both_ends_and_marks_each_cut():
    messages = [{"content": f"message {n}"} for n in range(100_000)]
    body = {"messages": messages, "text": "é😀\n" * 100_000, "model": "m"}
    outline = large_json.read_outline(json.dumps(body).encode())
    kept = outline["messages"]
    assert (kept[:9], kept[-9:], outline["model"]) == (messages[:9], messages[-9:], "m")
    assert len(kept) < len(messages) / 2
    assert [bool(CUT_MARKER.fullmatch(each)) for each in kept if isinstance(each, str)] == [True]
    assert outline["text"].startswith("é😀\n" * 100)
    assert CUT_MARKER.search(outline["text"])
