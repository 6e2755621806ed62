"""Searching bytes before parsing never changes a result."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from read.logs import as_codex, encode, transcripts, write_sample_log
from sselog.read import bytesearch, decoding, lines
from sselog.read.filters import Filters
from sselog.read.tail import last_records
from sselog.read.files.scan import Logs


def escape_letters(record):
    return re.sub(r"(?<!\\)[a-f_.st]", lambda found: f"\\u{ord(found[0]):04x}", encode(record))


def escape_metadata(metadata):
    return escape_letters(json.loads(metadata) if isinstance(metadata, str) else metadata)


SPELLINGS = [
    encode,
    lambda record: json.dumps(record, sort_keys=True),
    lambda record: encode(record, separators=(",", ": ")),
    lambda record: encode(dict(reversed(record.items()))),
    lambda record: encode(record).replace("/", "\\/") + "\r",
    lambda record: encode(record | {"metadata": escape_metadata(record["metadata"])}),
    escape_letters,
]


def results(path, digest, sid):
    return [
        sselog.turns(path),
        sselog.turns(path, sid=sid),
        transcripts(path, hash=digest),
        transcripts(path, event="turn.exec.*", sid=sid),
        list(sselog.read(path, hash=digest[:10])),
        list(sselog.read(path, event="*.stream_end")),
    ]


@pytest.mark.filterwarnings("ignore:sselog skipped")
@pytest.mark.parametrize("seed", range(4))
def test_sifted_and_unsifted_reading_agree_on_any_spelling_and_damage(seed, tmp_path, monkeypatch):
    path, chance = tmp_path / "log", random.Random(seed)
    digest = write_sample_log(path, 2500, seed=seed)[8]
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    sid = next(r["sid"] for r in records if r["metadata"].get("user_msg_hash") == digest)
    with path.open("w", encoding="utf-8", newline="") as file:
        for record in records:
            is_notable = record["event"].startswith(("turn.", "sselog."))
            record = as_codex(record) if seed == 3 else record
            text = encode(record)
            if is_notable or chance.random() < 0.02:
                torn = encode(records[-1])[: chance.choice([0, 0, 30, 300, -5])]
                text = torn + chance.choice(SPELLINGS)(record)
            file.write(text + "\n")
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 8192)
    monkeypatch.setattr(lines, "_UNSIFTED_BYTES", 0)
    sifted = results(path, digest, sid)
    monkeypatch.setattr(lines, "_UNSIFTED_BYTES", 2**60)
    assert sifted == results(path, digest, sid)
    assert sifted[0] == [each.turn for each in transcripts(path)]
    assert all(sifted[:3])
    assert len(list(sselog.read(path))) == len(records)


def test_more_unfinished_streams_than_needles_give_the_same_rows(tmp_path):
    write_sample_log(tmp_path / "whole", 6000)
    kept = (tmp_path / "whole").read_bytes().splitlines(keepends=True)
    (tmp_path / "log").write_bytes(b"".join(line for line in kept if b"stream_end" not in line))
    turns = sselog.turns("log")
    assert sum(len(turn.streams) for turn in turns) > 30
    assert turns == [each.turn for each in transcripts("log")]


def test_a_stream_with_neither_start_nor_end_in_the_log_makes_a_row(tmp_path):
    write_sample_log(tmp_path / "whole", 150)
    (tmp_path / "log").write_bytes(
        b"".join((tmp_path / "whole").read_bytes().splitlines(True)[80:])
    )
    turns = sselog.turns("log")
    assert [turn.outcome for turn in turns] == ["unfinished"] * 8
    assert turns == [each.turn for each in transcripts("log")]


def test_the_last_records_are_those_that_reading_everything_ends_with(tmp_path):
    hashes = write_sample_log(tmp_path / "log", 4000)
    write_sample_log(tmp_path / "log.1", 500, seed=1)
    for filters in ({}, {"hash": hashes[0]}, {"event": "turn.*"}, {"grep": "naïve the"}):
        everything = list(sselog.read("log", **filters))
        for count in (3, 4200):
            assert last_records(Logs("log"), Filters.of(filters), count) == everything[-count:]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([b"a", b"b", b"\n", b"\0", b"." * 5000])).map(b"".join))
def test_the_quick_search_finds_what_a_plain_one_does(text):
    expected = [line for line in text.splitlines(keepends=True) if b"ab" in line or b"b." in line]
    assert bytesearch.lines_with([b"ab", b"b."], text) == expected
