"""Faults that the fuzzers in checks/fuzz found, each reduced to its smallest input."""

import gzip
import json
import zlib

import pytest

from sselog.protocol.compression import Unpacker
from sselog.protocol.dialects import Interpreter
from sselog.protocol.sse import Decoder
from support import payload, records

LARGEST_COUNT = 2**53 - 1


@pytest.mark.parametrize("before", [b"", b"\n", b"\xef\xbb\xbf"])
def test_a_block_of_exactly_the_largest_size_is_whole_however_it_is_chunked(before):
    block = b"data:1\nid:234567"
    raw = before + block + b"\n\n"
    for cut in range(len(raw)):
        decoder = Decoder(max_block=len(block))
        assert decoder.feed(raw[:cut]) + decoder.feed(raw[cut:]) == [block.decode()]
        assert not decoder.shortened


@pytest.mark.parametrize(
    ("data", "key"),
    [
        (
            {
                "type": "message_start",
                "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": LARGEST_COUNT}},
            },
            "input_tokens",
        ),
        (
            {
                "object": "chat.completion.chunk",
                "usage": {"completion_tokens": 1, "reasoning_tokens": LARGEST_COUNT},
            },
            "output_tokens",
        ),
    ],
)
def test_a_sum_of_counts_that_jq_would_round_is_unknown(data, key):
    interpreter = Interpreter()
    interpreter.feed("", json.dumps(data))
    assert interpreter.usage[key] is None


TEXT_DELTA = 'event: response.output_text.delta\ndata: {"type":"response.output_text.delta",%s}\n\n'


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (TEXT_DELTA % '"error":{"message":"busy"}', "error"),
        (TEXT_DELTA.replace('output_text.delta",%s', 'completed","response":{}'), "complete"),
    ],
    ids=["error", "ending"],
)
def test_an_event_counts_by_its_data_although_it_is_named_as_content(rec, log_path, last, outcome):
    list(rec.stream([TEXT_DELTA % '"delta":"a"', last]))
    rec.flush()
    [end] = records(log_path, "sselog.stream_end")
    assert payload(end)["outcome"] == outcome


def test_an_escaped_text_is_not_mistaken_for_another_field_of_that_value(rec, log_path):
    chunk = 'data: {"model":"%s","choices":[{"delta":{"content":"\\u0061"}}]}\n\n'
    list(rec.stream([chunk % "a", chunk % "b"]))
    rec.flush()
    assert payload(records(log_path, "sselog.stream_end")[0])["model"] == "b"


@pytest.mark.parametrize(
    ("encoding", "packed"),
    [
        ("gzip", gzip.compress(b"one ") + gzip.compress(b"two")),
        ("gzip", gzip.compress(b"one two") + b"\0\0\r\n"),
        ("deflate", zlib.compress(b"one two")),
        ("deflate", zlib.compress(b"one two", wbits=-15)),
    ],
    ids=["members", "padded", "deflate", "raw deflate"],
)
def test_a_body_is_unpacked_whole_however_it_is_chunked(encoding, packed):
    for cut in range(len(packed)):
        unpacker = Unpacker(encoding)
        assert unpacker.feed(packed[:cut]) + unpacker.feed(packed[cut:]) == b"one two"
