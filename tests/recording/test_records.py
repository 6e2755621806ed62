import asyncio
import json
import logging
import os
import re
import threading
import time
from datetime import UTC, datetime

import pytest
import structlog

import sselog
from support import payload, records, run_python
from support.logs import agents_own, assert_in_order, hash_in, recomputed_hash, written
from support.servers import chat_answer

log = structlog.get_logger()


def turns_and_hashes(rec):
    return [(r["metadata"]["turn_id"], hash_in(r)) for r in agents_own(written(rec))]


def test_a_record_is_exactly_this(rec, log_path):
    with rec.session("chat-42"):
        log.info("turn.user_message", message="Rename foo to bar")
    record = written(rec, "turn.user_message")[0]
    assert log_path.read_text().splitlines()[1] == (
        f'{{"event":"turn.user_message","t":"{record["t"]}","line":"data: '
        r'{\"type\":\"turn.user_message\",\"payload\":{\"message\":\"Rename foo to bar\"}}",'
        f'"run":"{record["run"]}","stream":null,"wire":null,"ctx":null,"metadata":{{"turn_id":"1",'
        f'"ver":"test.1","pid":{os.getpid()},"cwd":"{os.getcwd()}",'
        f'"user_msg_hash":"{recomputed_hash(record)}"}},'
        '"flow_id":"chat-42__turn_1","data_count":0,"sid":"chat-42"}'
    )
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", record["t"])
    assert abs((datetime.fromisoformat(record["t"]) - datetime.now(UTC)).total_seconds()) < 60


def test_repeated_calls_give_the_same_record_as_the_first(rec):
    with rec.session('100% "odd" %b'):
        for _ in range(5):
            log.info('turn.%d"', text='a"\\\n%s é')
    found = written(rec, 'turn.%d"')
    assert [record.pop("data_count") for record in found] == [1, 2, 3, 4, 5]
    assert all(record | {"t": 0} == found[0] | {"t": 0} for record in found)


def test_the_hash_is_last_in_metadata_on_every_type_of_event(rec, log_path):
    with rec.session() as session:
        digest = session.user_message("hi")
        log.info("turn.exec.end")
        log.warning("turn.warning")
        log.info("progress", sse="text")
        list(rec.stream([b": ping\n\n", *chat_answer("a", "b", "c"), b"data: cut"]))
    start, *rest = written(rec)
    assert len({record["event"] for record in rest}) == 11
    assert {tuple(record["metadata"].items())[-1] for record in rest} == {("user_msg_hash", digest)}
    assert (start["event"], hash_in(start)) == ("sselog.session_start", None)


@pytest.mark.parametrize(
    "keys", [{}, {"message": None}, {"message": {"é": [1, 2.5]}}, {"message": "\ud83d"}]
)
def test_any_message_hashes_as_it_is_stored(rec, keys):
    log.info("turn.user_message", **keys)
    (record,) = written(rec, "turn.user_message")
    assert hash_in(record) == recomputed_hash(record)


def test_the_prompt_the_time_the_process_and_the_session_each_change_the_hash(rec, monkeypatch):
    hashes = []
    for text, now, pid, sid in [
        ("a", 1e9, 1, "s"), ("a", 1e9, 1, "s"),
        ("b", 1e9, 1, "s"), ("a", 1e9 + 1, 1, "s"), ("a", 1e9, 2, "s"), ("a", 1e9, 1, "t"),
    ]:  # fmt: skip
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda now=now: now)
            patch.setattr(os, "getpid", lambda pid=pid: pid)
            hashes.append(rec.session(sid).user_message(text))
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 5


def test_turns_are_numbered_and_late_events_keep_their_own_hash(rec):
    session = rec.session("s")
    session.emit("turn.early")
    first = session.user_message("a")
    seventh = session.user_message("b", turn_id=7)
    replaced = session.user_message("c", turn_id="7")
    session.emit("turn.late", turn_id="1")
    session.emit("turn.now")
    session.emit("turn.own", turn_id="side")
    eighth = session.user_message("d")
    session.emit("turn.late", turn_id=0)
    assert turns_and_hashes(rec) == [
        ("0", None), ("1", first), ("7", seventh), ("7", replaced), ("1", first),
        ("7", replaced), ("side", replaced), ("8", eighth), ("0", None),
    ]  # fmt: skip
    assert_in_order(written(rec))


def test_a_turn_older_than_the_last_64_has_no_hash_rather_than_a_wrong_one(rec):
    session = rec.session("s")
    hashes = [session.user_message(str(number)) for number in range(1, 101)]
    for turn_id in (37, 36, None):
        session.emit("turn.late", turn_id=turn_id)
    assert turns_and_hashes(rec)[-3:] == [("37", hashes[36]), ("36", None), ("100", hashes[-1])]
    assert_in_order(written(rec))


def test_fifty_sessions_in_threads_and_tasks_never_mix(rec):
    async def talk(sid):
        with rec.session(sid):
            for turn in range(4):
                log.info("turn.user_message", message=f"{sid}/{turn}")
                for _ in range(25):
                    log.info("turn.delta", of=f"{sid}/{turn}")
                    await asyncio.sleep(0)

    async def ten(thread):
        await asyncio.gather(*(talk(f"s{thread}-{task}") for task in range(10)))

    threads = [threading.Thread(target=asyncio.run, args=(ten(n),)) for n in range(5)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    found = written(rec)
    assert_in_order(found)
    prompts = {hash_in(r): payload(r)["message"] for r in found if "user_message" in r["event"]}
    deltas = [record for record in found if record["event"] == "turn.delta"]
    assert (len(prompts), len(deltas)) == (200, 5000)
    assert all(prompts[hash_in(record)] == payload(record)["of"] for record in deltas)


def test_threads_that_share_a_session_always_carry_its_latest_hash(log_path):
    run_python(
        """
        import sys, threading, structlog, sselog
        sys.setswitchinterval(1e-5)
        sselog.install(sys.argv[1])
        def work():
            log = structlog.get_logger().bind(sid="s")
            for n in range(3000):
                log.info("turn.delta" if n % 50 else "turn.user_message", message=n)
        for _ in range(4):
            threading.Thread(target=work).start()
        """,
        log_path,
    )
    found, latest = records(log_path), None
    assert len(agents_own(found)) == 12_000
    assert_in_order(found)
    for record in found:
        latest = recomputed_hash(record) if record["event"] == "turn.user_message" else latest
        assert hash_in(record) == latest


def test_sse_data_is_stored_exactly_and_other_keys_go_to_ctx(rec):
    log.info("a", sse={"done": 3}, step=1)
    log.info("b", sse="two\nlines")
    log.info("sselog.stream_end", sse=b"bytes")
    assert [(r["event"], r["line"], r["ctx"]) for r in agents_own(written(rec))] == [
        ("a", 'data: {"done":3}', '{"step":1}'),
        ("b", "data: two\ndata: lines", None),
        ("_sselog.stream_end", "data: bytes", None),
    ]


def test_only_warnings_errors_and_other_calls_go_on_down_the_chain(rec, capsys):
    log.info("turn.quiet")
    assert capsys.readouterr().out == ""
    log.info("ordinary")
    try:
        raise ValueError("boom")
    except ValueError:
        log.exception("turn.failed")
    shown = capsys.readouterr().out
    assert ("ordinary" in shown, "boom" in shown) == (True, True)
    quiet, failed = map(payload, agents_own(written(rec)))
    assert (quiet, failed["level"]) == ({}, "error")
    assert failed["exception"].endswith("ValueError: boom")


def test_settings_choose_the_events_the_session_key_and_passthrough(log_path, capsys):
    with sselog.install(log_path, events=["llm."], sid_key="chat", passthrough=True):
        for name in ("llm.delta", "llm.delta", "turn.delta"):
            log.info(name, chat="c", sid="mine")
    assert capsys.readouterr().out.count("delta") == 3
    assert [(r["sid"], payload(r)) for r in agents_own(records(log_path))] == [
        ("c", {"sid": "mine"})
    ] * 2


def test_the_codex_envelope_has_seven_keys_and_local_time(log_path):
    run_python(
        """
        import sys, structlog, sselog
        rec = sselog.install(sys.argv[1], envelope="codex")
        for name in ["turn.user_message", "turn.delta", "turn.delta", "turn.delta"]:
            structlog.get_logger().info(name, message="hi")
        list(rec.stream([b"event: a\\ndata: 1\\n\\n"]))
        """,
        log_path,
        env=os.environ | {"TZ": "TEST-9"},
    )
    found = records(log_path)
    keys = ("event", "t", "line", "metadata", "flow_id", "data_count", "sid")
    assert {tuple(record) for record in found} == {keys}
    message = found[1] | {"metadata": json.loads(found[1]["metadata"])}
    assert hash_in(message) == recomputed_hash(message)
    ahead = datetime.fromisoformat(message["t"]) - datetime.now(UTC).replace(tzinfo=None)
    assert round(ahead.total_seconds() / 3600) == 9


def test_inside_a_processor_formatter_it_records_once_and_raises_nothing(log_path):
    logger = logging.Logger("formatted")
    with sselog.Recorder(log_path) as rec:
        for _ in range(2):
            handler = logging.FileHandler(os.devnull)
            processors = [rec, structlog.processors.KeyValueRenderer()]
            handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
            logger.addHandler(handler)
        wrapped = structlog.wrap_logger(
            logger, [structlog.stdlib.ProcessorFormatter.wrap_for_formatter]
        )
        for number in range(3):
            wrapped.info("turn.delta", n=number)
    assert [payload(r) for r in records(log_path, "turn.delta")] == [{"n": 0}, {"n": 1}, {"n": 2}]
