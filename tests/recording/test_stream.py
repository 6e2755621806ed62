import asyncio
import json
import queue
import time
from datetime import datetime

import httpx2
import orjson
import pytest
import structlog
from anthropic.types import RawMessageStopEvent
from blake3 import blake3
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionChunk

import sselog
from sselog.protocol.dialects import Interpreter
from support import data, expected_of, payload, records, shared_streams, wait_until
from support.logs import agents_own, assert_in_order, ends, hash_in, recomputed_hash, written
from support.servers import DONE, anthropic_answer, chat_answer, chat_chunk, sse


def user_message(text):
    return sse({"type": "turn.user_message", "payload": {"message": text}})


def test_chunks_pass_unchanged_and_each_block_becomes_a_record(rec):
    chunks = [b"event: a\nid: 1\ndata: x\ndata:y\n\n: ping\n\n", 'data: {"type":"t"}\n\n']
    chunks += [b'data: {"object": "o"}\n\ndata: \xff\n\nevent: sselog.dropped\ndata:\n\ndata: cu']
    assert all(a is b for a, b in zip(rec.stream(chunks), chunks, strict=True))
    _, start, *middle, end = written(rec)
    assert [(r["event"], r["line"], r["wire"]) for r in agents_own(middle)] == [
        ("a", "data: x\ndata: y", "event: a\nid: 1"),
        ("t", 'data: {"type":"t"}', None),
        ("o", 'data: {"object": "o"}', None),
        ("message", "data: \ufffd", None),
        ("_sselog.dropped", "data: ", "event: sselog.dropped"),
    ]
    assert (payload(middle[1]), payload(middle[-1])) == ({"text": ": ping"}, {"text": "data: cu"})
    assert {record["stream"] for record in [*middle, end]} == {start["stream"]}
    assert (payload(end)["events"], payload(end)["outcome"]) == (5, "truncated")


def test_a_stream_keeps_its_turn_and_hash_whatever_happens_to_the_session(rec):
    session = rec.session("s")
    digest = session.user_message("first")
    stream = session.stream(chat_answer("a", "b", "c", "d", "e"))
    next(stream)
    session.user_message("replaces it", turn_id="1")
    next(stream)
    session.user_message("second")
    next(stream)
    rec.end_session("s")
    list(stream)
    assert {(r["flow_id"], hash_in(r)) for r in written(rec) if r["stream"]} == {
        ("s__turn_1", digest)
    }
    assert_in_order(written(rec))


def test_a_message_in_a_stream_opens_a_turn_unless_it_repeats_the_one_just_logged(rec):
    session = rec.session("s")
    logged = session.user_message("yes")
    list(session.stream([user_message("yes"), sse(1), user_message("yes"), sse(2)]))
    _, echo, one, again, two = agents_own(written(rec))
    assert hash_in(echo) == hash_in(one) == logged
    assert (again["flow_id"], hash_in(again)) == ("s__turn_2", recomputed_hash(again))
    assert hash_in(two) == hash_in(again)


def test_the_sources_error_reaches_the_reader_and_the_log(rec):
    error = ConnectionResetError("by peer")

    async def source():
        yield chat_chunk("a")
        raise error

    async def read():
        return [chunk async for chunk in rec.stream(source())]

    with pytest.raises(ConnectionResetError) as raised:
        asyncio.run(read())
    assert raised.value is error
    assert [(end["outcome"], end["error"]) for end in ends(rec)] == [
        ("error", "ConnectionResetError: by peer")
    ]


def test_every_way_of_leaving_gives_one_end(rec, log_path):
    for _ in rec.stream(chat_answer("a")):
        break
    rec.stream(chat_answer("a")).close()
    rec.stream(chat_answer("a"))
    assert len(ends(rec)) == 3
    still_open = rec.stream(chat_answer("a"))
    rec.close()
    assert list(still_open) == chat_answer("a")
    assert [payload(r)["outcome"] for r in records(log_path, "sselog.stream_end")] == [
        "abandoned"
    ] * 4


def test_times_count_from_the_request_and_the_first_token_is_content(rec):
    def slowly():
        for chunk in [chat_chunk(delta={"role": "assistant"}), *chat_answer("a")]:
            time.sleep(0.02)
            yield chunk

    list(rec.stream(slowly()))
    (end,) = ends(rec)
    assert 20 <= end["first_event_ms"] <= end["first_token_ms"] - 19 <= end["duration_ms"] - 58
    assert 19 <= end["max_gap_ms"] < end["duration_ms"]


def test_parsed_events_are_recorded_as_the_provider_sent_them(rec):
    sent = [json.loads(chunk[6:]) for chunk in chat_answer("a", "b")[:-1]]
    events = [ChatCompletionChunk.model_construct(**sent[0]), *sent[1:]]
    assert list(rec.stream(events)) == events
    list(rec.stream([RawMessageStopEvent(type="message_stop")]))
    assert [data(record) for record in agents_own(written(rec))] == [
        *sent,
        {"type": "message_stop"},
    ]
    assert (ends(rec)[0]["outcome"], ends(rec)[0]["usage"]["output_tokens"]) == ("complete", 2)


def test_an_unknown_dialect_gets_timings_and_no_guesses(rec):
    list(rec.stream([sse({"text": "hi", "model": "m", "usage": {"input_tokens": 1}})]))
    (end,) = ends(rec)
    assert (end["outcome"], end["first_event_ms"] is None) == ("complete", False)
    assert {
        end[key] for key in ("model", "usage", "raw_usage", "first_token_ms", "stop_reason")
    } == {None}


@pytest.mark.parametrize("path", shared_streams())
def test_a_recording_has_its_outcome_and_its_lines_however_it_is_chunked(rec, path):
    content, expected = path.read_bytes(), expected_of(path)
    for size in (len(content), 7):
        list(rec.stream(content[at : at + size] for at in range(0, len(content), size)))
    lines = [record["line"] for record in agents_own(written(rec))]
    sent = [line for line in content.decode().replace("\r", "").split("\n") if line[:5] == "data:"]
    assert (
        lines == ["data: " + line[5:].removeprefix(" ") for line in sent[: expected["events"]]] * 2
    )
    limited = expected["stop_reason"] in ("length", "max_tokens", "MAX_TOKENS", "incomplete")
    outcome = "error" if "error" in expected else "length" if limited else "complete"
    outcome = "refused" if path.stem == "refusal" else outcome
    assert [end["outcome"] for end in ends(rec)] == [outcome] * 2


TRICKY = st.sampled_from(["a", "stop", 'say "', "\\", '"},"finish_reason":"length"}]}', "é\n"])
CHUNKS = st.one_of(
    st.builds(chat_chunk, TRICKY),
    st.builds(chat_chunk, TRICKY, obfuscation=TRICKY),
    st.builds(chat_chunk, TRICKY, st.sampled_from(["stop", "length"])),
    st.builds(chat_chunk, TRICKY, obfuscation=TRICKY, usage=st.just({"completion_tokens": 2})),
    st.builds(chat_chunk, TRICKY, error=st.just({"message": "no"})),
    st.builds(chat_chunk, TRICKY, model=TRICKY),
    st.sampled_from([DONE, *anthropic_answer("a")]),
)


@given(st.lists(st.tuples(CHUNKS, st.integers(1, 3)), max_size=8))
def test_the_summary_and_the_digest_follow_every_event(tmp_path_factory, runs):
    chunks = [chunk for chunk, times in runs for _ in range(times)]
    plain = Interpreter()
    for chunk in chunks:
        plain.feed("", chunk.decode().partition("data: ")[2])
    with sselog.Recorder(tmp_path_factory.mktemp("log") / "log.jsonl") as rec:
        list(rec.stream(chunks))
        (end,), stored = ends(rec), agents_own(written(rec))
    dialect = plain.dialect
    assert [end[key] for key in ("model", "stop_reason", "raw_usage", "error")] == [
        dialect.model, dialect.stop_reason, dialect.raw_usage, dialect.error,
    ]  # fmt: skip
    digested = "".join(f"\n{record['event']}\n{record['line']}" for record in stored)
    assert end["digest"] == blake3(digested.encode()).hexdigest()


def test_each_event_keeps_its_place_among_other_records_and_its_own_time(rec):
    session = rec.session("s")
    one, other = (session.stream(chat_answer(*map(str, range(600)))) for _ in range(2))
    expected = []
    for turn in range(6):
        for stream in (one, other):
            time.sleep(0.003)
            before = time.time()
            expected += [(next(stream).decode()[:-2], before) for _ in range(100)]
        structlog.get_logger().info("between", sse=turn, sid="s")
        expected.append((f"data: {turn}", before))
    found = agents_own(written(rec))
    assert [record["line"] for record in found] == [line for line, _ in expected]
    times = [datetime.fromisoformat(record["t"]).timestamp() for record in found]
    assert times == sorted(times)
    assert all(t > before - 0.0011 for t, (_, before) in zip(times, expected, strict=True))
    assert_in_order(written(rec))


def test_events_reach_the_file_by_themselves(rec, log_path):
    stream = rec.stream(chat_answer(*"abcdefghij"))
    for _ in range(10):
        next(stream)
    wait_until(lambda: log_path.read_bytes().count(b"chat.completion.chunk") == 20)
    for _ in range(10):
        structlog.get_logger().info("turn.delta", part=orjson.Fragment("{\n}"))
    wait_until(lambda: log_path.read_bytes().count(b"\n") == 22)
    assert [payload(record) for record in records(log_path, "turn.delta")] == [{"part": {}}] * 10


def test_an_event_whose_rule_raises_anything_at_all_is_counted_as_lost(log_path):
    def interrupted(text):
        if text == "second":
            raise KeyboardInterrupt
        return text

    chunk = b"".join(
        sse({"jsonrpc": "2.0", "result": text}) for text in ("first", "second", "third")
    )
    with sselog.Recorder(log_path, redact=[interrupted]) as rec:
        list(rec.stream([chunk]))
    assert [data(record)["result"] for record in records(log_path, "message")] == ["first", "third"]
    assert [payload(record)["count"] for record in records(log_path, "sselog.dropped")] == [1]


class Flaky:
    """A source that raises in the place of its exceptions, and can be read again."""

    def __init__(self, *items):
        self.items = list(items)

    def __iter__(self):
        return self

    def __next__(self):
        item = self.items.pop(0) if self.items else StopIteration()
        if isinstance(item, BaseException):
            raise item
        return item


def read_through(stream):
    while True:
        try:
            next(stream)
        except StopIteration:
            return
        except BaseException:
            continue


@pytest.mark.parametrize(
    "error", [TimeoutError(), queue.Empty(), httpx2.ReadTimeout(""), KeyboardInterrupt()], ids=repr
)
def test_a_stream_goes_on_after_a_read_that_timed_out(rec, error):
    first, *rest = chat_answer("a", "b")
    read_through(rec.stream(Flaky(error, first[:9], error, first[9:], *rest)))
    assert [(end["outcome"], end["events"]) for end in ends(rec)] == [("complete", 4)]


def test_a_keep_alive_loop_around_a_socket_keeps_every_event(rec):
    async def main():
        stream = rec.stream(reader := asyncio.StreamReader())
        for chunk in chat_answer("a", "b"):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.001)
            reader.feed_data(chunk)
            await anext(stream), await anext(stream)
        await stream.aclose()

    asyncio.run(main())
    assert [(end["outcome"], end["events"]) for end in ends(rec)] == [("complete", 4)]


def test_a_timeout_that_no_read_follows_is_the_cause(rec):
    with rec.stream(Flaky(chat_chunk("a"), TimeoutError("slow"))) as stream:
        next(stream)
        with pytest.raises(TimeoutError):
            next(stream)
    assert [(end["outcome"], end["error"]) for end in ends(rec)] == [
        ("error", "TimeoutError: slow")
    ]


def test_a_source_that_recovers_from_an_error_goes_on_as_a_second_stream_of_its_turn(rec):
    session = rec.session("s")
    digest = session.user_message("first")
    stream = session.stream(Flaky(chat_chunk("a"), ConnectionResetError(), *chat_answer("b")))
    session.user_message("second")
    read_through(stream)
    assert [(end["outcome"], end["events"]) for end in ends(rec)] == [("error", 1), ("complete", 3)]
    assert {hash_in(record) for record in written(rec) if record["stream"]} == {digest}


def test_nothing_is_lost_to_any_run_of_errors(rec):
    errors = [ConnectionError(), ConnectionError(), TimeoutError()]
    read_through(rec.stream(Flaky(sse(1), *errors, sse(2), *errors[::-1], sse(3))))
    assert [data(record) for record in written(rec, "message")] == [1, 2, 3]


def test_a_timeout_is_the_cause_at_close_too_and_behind_a_wrapper(rec, log_path):
    def dies():
        yield sse(1)
        raise TimeoutError("read")

    read_through(rec.stream(map(bytes, dies())))
    still_open = rec.stream(Flaky(TimeoutError("read")))
    with pytest.raises(TimeoutError):
        next(still_open)
    rec.close()
    causes = [payload(record)["error"] for record in records(log_path, "sselog.stream_end")]
    assert causes == ["TimeoutError: read"] * 2
