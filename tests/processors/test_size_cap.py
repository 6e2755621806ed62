import json
import re

import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st

import sselog
from sselog.events.size_cap import fit, stored_size
from support import data, payload, records, run_python
from support.logs import ends, hash_in, recomputed_hash, written

MARKER = re.compile(r"(.*)…\[sselog cut (\d+) bytes\]", re.DOTALL)


@pytest.mark.parametrize("cap", [1000, 5000, 100_000])
@pytest.mark.parametrize("letter", ["x", "😀", '"', "\x01"])
def test_long_strings_are_cut_to_fit_and_say_how_much_is_missing(log_path, cap, letter):
    text = letter * cap
    with sselog.install(log_path, max_event_bytes=cap):
        for name in ("turn.user_message", "turn.exec.end", "turn.exec.end"):
            structlog.get_logger().info(name, message=text, code=7)
        structlog.get_logger().info("other", sse=text, more=text)
    assert max(map(len, log_path.read_bytes().splitlines(keepends=True))) <= cap
    message, _, result = records(log_path)[1:4]
    kept, left_out = MARKER.fullmatch(payload(result)["message"]).groups()
    assert kept == letter * len(kept) != ""
    assert len(kept.encode()) + int(left_out) == len(text.encode())
    assert payload(result)["code"] == 7
    assert hash_in(message) == recomputed_hash(message)


VALUES = st.recursive(
    st.integers() | st.builds(str.__mul__, st.text(max_size=4), st.integers(0, 400)),
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(0, 30))
        | st.dictionaries(st.text(), inner)
    ),
    max_leaves=6,
)


@given(VALUES, st.integers(160, 3000), st.sampled_from([None, 1]))
def test_json_always_fits_and_stays_json(value, room, indent):
    text = json.dumps(value, indent=indent)
    fitted = fit(text, room)
    assert stored_size(fitted) <= room
    assert (json.loads(fitted) == value) if stored_size(text) <= room else True
    json.loads(fitted)


def test_a_huge_array_loses_its_end_and_the_event_keeps_its_type(log_path):
    with sselog.Recorder(log_path, max_event_bytes=2000) as rec:
        rec.session("s").emit("turn.numbers", numbers=list(range(50_000)))
        stored = data(written(rec, "turn.numbers")[0])
    assert stored["type"] == "turn.numbers"
    assert stored["payload"]["numbers"][:3] == [0, 1, 2]
    assert MARKER.fullmatch(stored["payload"]["numbers"][-1])


def test_a_streams_end_says_that_an_event_was_cut(log_path):
    with sselog.Recorder(log_path, max_event_bytes=4096) as rec:
        list(rec.stream([b'data: {"a": "%b", "b": 1.50}\n\n' % (b"x" * 5000)]))
        assert written(rec, "message")[0]["line"].endswith('bytes]", "b": 1.50}')
        assert ends(rec)[0]["truncated"] is True


def test_half_a_gigabyte_with_no_line_end_passes_in_bounded_memory(log_path):
    done = run_python(
        """
        import itertools, resource, sys, sselog
        unit = 1 if sys.platform == "darwin" else 1024
        def peak(): return resource.getrusage(0).ru_maxrss * unit
        with sselog.Recorder(sys.argv[1]) as rec:
            before = peak()
            chunks = itertools.chain([b"data: "], itertools.repeat(b"x" * 2**20, 512))
            print(sum(map(len, rec.stream(chunks))), peak() - before)
        """,
        log_path,
    )
    passed, peak = map(int, done.stdout.split())
    assert passed == 2**29 + 6
    assert peak < 128 * 2**20
    kept, left_out = MARKER.fullmatch(
        payload(records(log_path, "sselog.partial")[0])["text"]
    ).groups()
    assert len(kept) + int(left_out) == passed
