import asyncio
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest

import sselog
from support import payload, program, python_command, records, run_python, wait_until
from support.logs import assert_in_order, hash_in, stalled, written


def numbers(found):
    return [payload(record)["n"] for record in found if record["event"] == "turn.x"]


@pytest.mark.parametrize("sibling", [False, True])
@pytest.mark.parametrize("missing", [1, 100])
def test_records_outlast_a_full_disk_whole_and_once(log_path, sibling, missing):
    done = run_python(
        f"""
        import os, resource, sys, sselog
        rec = sselog.Recorder(sys.argv[1])
        def emit(n): rec.session("s").emit("turn.x", n=n)
        def size(): rec.flush(); return os.path.getsize(sys.argv[1])
        emit(0); before = size(); emit(1); after = size()
        _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * after - 2 * before - {missing}, unlimited))
        for n in range(2, 50): emit(n)
        while not rec.stats().errors: assert not rec.flush(0.05)
        with open(sys.argv[1], "ab") as other:
            import fcntl; fcntl.flock(other, fcntl.LOCK_EX)
            resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
            if {sibling}: other.write(b'\\n{{"event": "sibling"}}\\n'); other.flush()
        assert rec.close()
        print(rec.stats().written, rec.stats().dropped)
        """,
        log_path,
    )
    assert (done.stdout.split(), done.stderr.count("File too large")) == (["52", "0"], 1)
    lines = log_path.read_bytes().splitlines()
    whole = [json.loads(line) for line in lines if line.endswith((b'"s"}', b'"sibling"}'))]
    assert numbers(whole) == list(range(50))
    assert len(lines) - len(whole) == (sibling and missing > 1)


def test_a_stopped_lock_holder_delays_only_the_exit_and_the_loss_is_reported(log_path):
    log_path.parent.mkdir()
    holds = """
        import fcntl, signal, sys
        fcntl.flock(file := open(sys.argv[1], "a"), fcntl.LOCK_EX)
        signal.raise_signal(signal.SIGSTOP)
    """
    with subprocess.Popen(python_command(holds, log_path)) as holder:
        try:
            assert os.WSTOPSIG(os.waitpid(holder.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
            done = run_python(
                """
                import asyncio, sys, sselog
                rec = sselog.Recorder(sys.argv[1], flush_timeout=0.2)
                async def main():
                    for n in range(100):
                        rec.session("s").emit("turn.x", n=n)
                        await asyncio.sleep(0)
                    print(await rec.aflush())
                asyncio.run(main())
                """,
                log_path,
            )
        finally:
            holder.kill()
    assert (done.returncode, done.stdout) == (0, "False\n")
    assert "gave up after 0.2 s: 102 records" in done.stderr


def test_the_event_loop_runs_while_a_flush_waits(rec, log_path):
    async def main():
        with stalled(log_path):
            rec.session("s").emit("turn.x", n=0)
            flushing = asyncio.create_task(rec.aflush(30))
            await asyncio.sleep(0.05)
            assert not flushing.done()
        return await flushing

    assert asyncio.run(main())


def test_durable_calls_stop_waiting_for_a_stalled_disk_after_one_timeout(log_path, capsys):
    with sselog.Recorder(log_path, durability="write", flush_timeout=0.3) as rec:
        with stalled(log_path):
            for n in range(1000):  # five minutes, were each to wait
                rec.session("s").emit("turn.x", n=n)
        assert numbers(written(rec)) == list(range(1000))
    assert capsys.readouterr().err.count("carrying on") == 1


def test_a_full_queue_drops_counts_exactly_and_keeps_what_matters_most(log_path, capsys):
    with sselog.Recorder(log_path, max_queue_bytes="100K") as rec:
        session = rec.session("s")
        with stalled(log_path):
            for n in range(3000):
                if n % 1000 == 0:
                    session.user_message(f"prompt {n}")
                    list(session.stream([b"data: 1\n\n"]))
                session.emit("turn.x", n=n)
            assert rec.stats().queued_bytes < 120 * 1024
        wait_until(lambda: records(log_path, "sselog.dropped")[2:])
        session.emit("turn.x", n="after")
        found = written(rec)
    kept = len(numbers(found)) - 1 + len(records(log_path, "message"))
    dropped = sum(payload(record)["count"] for record in records(log_path, "sselog.dropped"))
    assert dropped == rec.stats().dropped == 3003 - kept > 2000
    assert (
        len(records(log_path, "turn.user_message"))
        == len(records(log_path, "sselog.stream_end"))
        == 3
    )
    assert numbers(found)[-1] == "after"
    assert capsys.readouterr().err.count("dropping records") == 1


def test_a_dropped_message_is_reported_before_any_record_carries_its_hash(log_path):
    with sselog.Recorder(log_path, max_queue_bytes=1) as rec:
        session = rec.session("s")
        with stalled(log_path):
            session.user_message("x" * 300_000)
            lost = session.user_message("no room")
        rec.flush()
        session.emit("turn.x", n=0)
    first = next(record for record in records(log_path) if hash_in(record) == lost)
    assert (first["event"], payload(first)["user_msg_hashes"]) == ("sselog.dropped", [lost])


def test_overflow_block_waits_and_drops_nothing(log_path):
    with sselog.Recorder(log_path, max_queue_bytes="10K", overflow="block") as rec:
        emit = rec.session("s").emit
        producer = threading.Thread(target=lambda: [emit("turn.x", n=n) for n in range(500)])
        with stalled(log_path):
            producer.start()
            wait_until(lambda: rec.stats().queued_bytes > 10 * 1024)
            producer.join(0.1)
            assert producer.is_alive()
            assert rec.stats().queued_bytes < 11 * 1024
        producer.join()
    assert numbers(records(log_path)) == list(range(500))


def test_a_tight_loop_on_a_healthy_disk_drops_nothing(log_path):
    with sselog.Recorder(log_path, rotate_bytes=None) as rec:
        session, text = rec.session("s"), "x" * 2**19
        for _ in range(400):
            session.emit("turn.x", text=text)
    assert (rec.stats().written, rec.stats().dropped) == (402, 0)
    log_path.unlink()


@pytest.mark.parametrize(
    "disturb",
    [
        lambda path: path.unlink(),
        lambda path: path.rename(path.with_name("moved")),
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.parent.rename(path.parent.with_name("moved")),
    ],
    ids=["file deleted", "file renamed", "folder deleted", "folder renamed"],
)
def test_writing_continues_at_the_path(rec, log_path, disturb):
    rec.session("s").emit("turn.x", n=0)
    rec.flush()
    disturb(log_path)
    rec.session("s").emit("turn.x", n=1)
    assert numbers(written(rec)) == [1]


@pytest.mark.parametrize("mode", ["create", "copytruncate"])
def test_writing_continues_after_logrotate(rec, log_path, tmp_path, mode):
    (tmp_path / "conf").write_text(f"{log_path} {{\n rotate 5\n {mode}\n}}\n")
    for n in range(3):
        if n:
            subprocess.run([program("logrotate"), "-f", "-s", "state", "conf"], check=True)
        rec.session("s").emit("turn.x", n=n)
        rec.flush()
    files = [records(f"{log_path}{suffix}") for suffix in (".2", ".1", "")]
    assert [numbers(found) for found in files] == [[0], [1], [2]]
    assert_in_order([record for found in files for record in found])
