"""Under gevent and eventlet, patched before or after `install`."""

import signal
import subprocess
import textwrap

import pytest

from support import payload, python_command, records, run_python
from support.logs import all_records, assert_in_order, stalled

PATCHES = {
    "gevent": "from gevent import monkey, spawn; monkey.patch_all()",
    "eventlet": "from eventlet import monkey_patch, spawn; monkey_patch()",
}
INSTALL = "import sselog; rec = sselog.install(sys.argv[1], **eval(sys.argv[2]))"


@pytest.fixture(params=[(name, order) for name in PATCHES for order in (1, -1)], ids=str)
def host(request):
    name, order = request.param
    lines = ["import sys", *[PATCHES[name], INSTALL][::order], "import time"]
    return lambda source: "\n".join([*lines, textwrap.dedent(source)])


def test_a_held_lock_stops_no_greenlet_and_sigterm_writes_the_ends(host, log_path):
    source = """
        session, ticks = rec.session("s"), []
        stream = session.stream([])
        rec.flush(); print(flush=True); sys.stdin.readline()
        def tick():
            for n in range(20):
                session.emit("turn.step", n=n); time.sleep(0.005)
            print("ran", flush=True)
        session.emit("turn.first"); spawn(tick)
        print(rec.flush(60), flush=True)
        while True: time.sleep(1)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(host(source), log_path, {}), **pipes) as process:
        try:
            process.stdout.readline()
            with stalled(log_path):
                print(file=process.stdin, flush=True)
                assert process.stdout.readline() == "ran\n"
            assert process.stdout.readline() == "True\n"
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert [payload(record)["n"] for record in records(log_path, "turn.step")] == list(range(20))
    assert [r["event"] for r in records(log_path)[-2:]] == [
        "sselog.stream_end",
        "sselog.session_end",
    ]


def test_greenlets_keep_their_sessions_and_no_work_of_ours_runs_in_one(host, log_path):
    source = """
        import gzip, greenlet, structlog
        main, write, places, done = greenlet.getcurrent(), gzip.GzipFile.write, set(), []
        def root(each): return root(each.parent) if each.parent else each
        def noting(*given):
            places.add(root(greenlet.getcurrent()) is main)
            return write(*given)
        gzip.GzipFile.write = noting
        def talk(sid):
            with rec.session(sid):
                for n in range(30):
                    structlog.get_logger().info("turn.step", of=sid); time.sleep(0)
            done.append(sid)
        for sid in "abcde": spawn(talk, sid)
        while len(done) < 5 or not places: time.sleep(0.01)
        print(places)
    """
    done = run_python(host(source), log_path, {"rotate_bytes": "20K", "durability": "write"})
    assert (done.stdout, "sselog: " in done.stderr) == ("{False}\n", False)
    steps = [record for record in all_records(log_path) if record["event"] == "turn.step"]
    assert sorted((r["sid"], payload(r)["of"]) for r in steps) == sorted(
        [(sid, sid) for sid in "abcde"] * 30
    )
    assert_in_order(all_records(log_path))
