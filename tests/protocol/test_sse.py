import base64
import itertools
import json
import re
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sselog.protocol.sse import Decoder, encode_block, parse_block
from support import shared


def decode(chunks, **options):
    decoder, events, last_id = Decoder(**options), [], ""
    for chunk in chunks:
        for block in map(parse_block, decoder.feed(chunk)):
            last_id = last_id if block.id is None else block.id
            if block.data is not None:
                events.append({"event": block.name or "message", "data": block.data, "id": last_id})
    return events


def split_at(data, cuts):
    return [data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(data)])]


def by_the_book(data):
    """The specification's algorithm, on a whole stream."""
    events, name, lines, last_id = [], "", [], ""
    for line in re.split("\r\n|\n|\r", data.decode("utf-8", "replace").removeprefix("\ufeff"))[:-1]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if lines:
                events.append({"event": name or "message", "data": "\n".join(lines), "id": last_id})
            name, lines = "", []
        elif field == "data":
            lines.append(value)
        elif field == "event":
            name = value
        elif field == "id" and "\0" not in value:
            last_id = value
    return events


def test_every_framing_case_passes_wherever_it_is_split():
    for case in json.loads(shared("framing.json").read_text(encoding="utf-8")):
        data = base64.b64decode(case["input_b64"])
        places = range(len(data) + 1)
        for cuts in [*itertools.combinations_with_replacement(places, 2), places]:
            assert decode(split_at(data, cuts)) == case["events"], (case["name"], cuts)


TOKENS = [b"data", b"event", b"id", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"data: x\n\n"]
TOKENS += [b"a", b"\0", b"\xef\xbb\xbf", b"\xc3", b"\xa9", "\u2028".encode(), b'"', b"\\"]


@given(st.lists(st.sampled_from(TOKENS), max_size=40).map(b"".join), st.sets(st.integers(0, 90)))
def test_any_stream_in_any_chunks_decodes_by_the_book(data, cuts):
    assert decode(split_at(data, [min(cut, len(data)) for cut in cuts])) == by_the_book(data)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")))
def test_what_is_encoded_decodes_to_itself(data):
    assert decode([encode_block(data, "event: x")]) == [{"event": "x", "data": data, "id": ""}]


def test_other_lines_are_kept_verbatim_and_an_unterminated_block_is_left_over():
    decoder = Decoder()
    (text,) = decoder.feed(b"id:7\r\ndata: a\r\n: hi\r\n\r\ndata: b\nda")
    assert parse_block(text).wire == "id:7\n: hi"
    assert decoder.close() == "data: b\nda"


def test_a_long_event_in_tiny_chunks_is_not_copied_again_and_again():
    decoder = Decoder()
    decoder.feed(b"data: " + b"x" * 2**22)
    decoder.feed(b"x")
    tracemalloc.start()
    for _ in range(1000):
        decoder.feed(b"x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sys.getsizeof(b"x" * 2**16)
    assert len(decoder.feed(b"\n\n")[0]) == len("data: ") + 2**22 + 1001


@pytest.mark.parametrize("size", [1, 7, 4096, 10**6])
def test_oversized_json_keeps_its_structure(size):
    sent = {"type": "t", "big": 'é"\\\n😀' * 3000, "after": [1, "kept"]}
    data = f"event: e\ndata: {json.dumps(sent)}\n\ndata: next\n\n".encode()
    first, second = decode(split_at(data, range(0, len(data), size)), max_block=2000)
    kept = json.loads(first["data"])
    assert (first["event"], kept["after"], second["data"]) == ("e", [1, "kept"], "next")
    assert re.search(r"…\[sselog cut \d+ bytes\]$", kept["big"])
    assert kept["big"][:50] == sent["big"][:50]
