import asyncio
import contextvars
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import structlog
from structlog.contextvars import get_contextvars

import sselog
from support import payload, records, wait_until
from support.logs import agents_own, assert_in_order, hash_in, written

log = structlog.get_logger()


def endings(found):
    return [(r["sid"], payload(r)["reason"]) for r in found if r["event"] == "sselog.session_end"]


def test_blocks_nest_and_overlap(rec):
    a, b = rec.session("a"), rec.session("b")
    with a:
        with b, a:
            assert get_contextvars() == {"sid": "a"}
        b.__enter__()
    assert get_contextvars() == {"sid": "b"}
    b.__exit__()
    assert get_contextvars() == {}
    assert written(rec) == []


def test_leaving_in_another_context_raises_nothing_and_disturbs_nobody(rec):
    session = rec.session("a")
    contextvars.copy_context().run(session.__enter__)
    with rec.session("b"):
        session.__exit__(None, None, None)
        assert get_contextvars() == {"sid": "b"}


def test_a_named_session_lasts_across_blocks_and_an_unnamed_one_ends(rec):
    with rec.session("named") as named:
        digest = named.user_message("hi")
    with rec.session("named"):
        log.info("turn.delta")
    with rec.session() as unnamed:
        log.info("turn.other")
    assert hash_in(written(rec, "turn.delta")[0]) == digest
    assert endings(written(rec)) == [(unnamed.sid, "ended")]


def test_a_handle_works_in_a_pool_at_any_log_level(log_path, capsys):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    with sselog.install(log_path) as rec, ThreadPoolExecutor() as pool:
        session = rec.session("s", cwd="/elsewhere")
        digest = pool.submit(session.user_message, "hi").result()
        pool.submit(session.emit, "any.name", n=1).result()
        pool.submit(session.log.bind(n=2).debug, "turn.delta").result()
        session.log.info("chatter")
        session.log.error("turn.failed")
    found = agents_own(records(log_path))
    assert [payload(record) for record in found[1:]] == [{"n": 1}, {"n": 2}, {"level": "error"}]
    assert {(r["sid"], hash_in(r), r["metadata"]["cwd"]) for r in found} == {
        ("s", digest, "/elsewhere")
    }
    shown = capsys.readouterr().out
    assert "turn.failed" in shown
    assert "chatter" not in shown


def test_what_frees_a_session_and_what_does_not(log_path):
    with sselog.install(log_path, max_sessions=2) as rec:
        for sid, name in [["a", "turn.x"], ["b", "turn.x"], ["a", "turn.x"]] * 2:
            log.info(name, sid=sid)
        log.info("turn.response.completed", sid="c")
        log.info("turn.shutdown_complete", sid="a")
        log.info("turn.x", sid="a")
        rec.end_session("c")
        rec.end_session("never seen")
        assert rec.stats().sessions == 1
    found = records(log_path)
    assert endings(found) == [("b", "evicted"), ("a", "shutdown"), ("c", "ended"), ("a", "closed")]
    assert len({record["run"] for record in found if record["sid"] == "a"}) == 2
    assert_in_order(found)


def test_an_idle_session_ends_by_itself_and_returns_as_a_new_run(log_path):
    with sselog.install(log_path, session_idle="50ms") as rec:
        rec.session("s").user_message("hi")
        wait_until(lambda: rec.stats().sessions == 0)
        log.info("turn.x", sid="s")
        log.info("turn.x", sid="s")
        time.sleep(0.06)
        log.info("turn.x", sid="s")
    found = agents_own(records(log_path))
    assert [hash_in(record) for record in found[1:]] == [None] * 3
    assert found[0]["run"] != found[1]["run"] != found[3]["run"]
    assert endings(records(log_path))[0] == ("s", "idle")


def test_ended_sessions_leave_nothing_behind(rec):
    def live_objects_after(sessions):
        for _ in range(sessions):
            with rec.session() as session:
                session.user_message("hi")
                [log.info("turn.delta") for _ in range(3)]
                list(rec.stream([b"data: 1\n\n"]))
        rec.flush()
        gc.collect()
        return len(gc.get_objects())

    assert -live_objects_after(10) + live_objects_after(1000) < 200


def test_async_use(log_path):
    async def main():
        async with sselog.install(log_path) as rec, rec.session("s"):
            await log.ainfo("turn.delta")
            assert await rec.aflush()
            return rec, rec.stats()

    rec, stats = asyncio.run(main())
    assert (stats.written, stats.queued_bytes, stats.sessions) == (2, 0, 1)
    assert (rec.stats().written, records(log_path, "turn.delta")[0]["sid"]) == (3, "s")


def test_an_event_after_close_is_counted_and_reported_once(rec, capsys):
    session = rec.session("s")
    session.emit("turn.x")
    rec.close()
    session.emit("turn.x")
    session.user_message("late")
    assert rec.stats().dropped >= 2
    assert capsys.readouterr().err.count("is closed") == 1


def test_a_handles_other_calls_go_out_under_the_callers_logger_name(rec, caplog):
    structlog.configure(
        [rec, structlog.processors.KeyValueRenderer()],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    rec.session("s").log.warning("ordinary")
    assert [record.name for record in caplog.records] == [__name__]
