import json
import subprocess
import sys
from collections import defaultdict

import pytest
import structlog

import sselog
from sselog.processors import JSONLRenderer
from support import payload, python_command, records, run_python
from support.logs import all_records, assert_in_order, written


@pytest.mark.parametrize("rotate_bytes", ["off", "3M"])
@pytest.mark.slow
def test_four_processes_of_four_threads_lose_and_mix_nothing(log_path, rotate_bytes):
    command = python_command(
        """
        import os, sys, threading, sselog
        rec = sselog.Recorder(sys.argv[1], rotate_bytes=sys.argv[2])
        def work(sid):
            for n in range(300):
                rec.session(sid).emit("turn.x", n=n, fill="x" * (2**20 if n % 100 == 50 else n))
        for thread in range(4):
            threading.Thread(target=work, args=(f"{os.getpid()}-{thread}",)).start()
        """,
        log_path,
        rotate_bytes,
    )
    assert [each.wait(60) for each in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4
    found, numbers = all_records(log_path), defaultdict(list)
    assert_in_order(found)
    for record in found:
        if record["event"] == "turn.x":
            numbers[record["sid"]].append(payload(record)["n"])
    assert list(numbers.values()) == [list(range(300))] * 16
    assert (len(list(log_path.parent.glob("sse_lines*"))) > 15) == (rotate_bytes == "3M")


def test_a_record_starts_on_its_own_line_after_a_torn_one(log_path):
    log_path.parent.mkdir()
    log_path.write_bytes(b'{"ours":')
    with sselog.Recorder(log_path) as rec:
        rec.session("s").emit("turn.a")
        rec.flush()
        with log_path.open("ab") as sibling:
            sibling.write(b'{"theirs":')
        rec.session("s").emit("turn.b")
    ours, _, a, theirs, b, _ = log_path.read_bytes().splitlines()
    assert (ours, theirs) == (b'{"ours":', b'{"theirs":')
    assert (json.loads(a)["event"], json.loads(b)["event"]) == ("turn.a", "turn.b")


@pytest.mark.slow
def test_a_fork_among_logging_threads_neither_hangs_nor_repeats(log_path):
    done = run_python(
        """
        import os, sys, threading, time, structlog, sselog
        rec, log, stop = sselog.install(sys.argv[1]), structlog.get_logger(), []
        stream = rec.stream([])
        def chatter():
            while not stop:
                for _ in range(20): log.info("turn.parent")
                time.sleep(0)
        for _ in range(2): threading.Thread(target=chatter).start()
        for _ in range(8):
            if (child := os.fork()) == 0:
                log.info("turn.parent")
                log.info("turn.child", sid="shared")
                sys.exit()
            log.info("turn.parent", sid="shared")
            assert os.waitpid(child, 0)[1] == 0
        stop.append(True)
        """,
        log_path,
    )
    assert done.returncode == 0, done.stderr
    found = all_records(log_path)
    assert_in_order(found)
    assert sum(record["event"] == "sselog.stream_end" for record in found) == 1
    shared = {(r["run"], r["metadata"]["pid"]) for r in found if r["sid"] == "shared"}
    assert len(shared) == len(dict(shared)) == len({pid for _, pid in shared}) == 9


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_children_are_recorded(log_path, tmp_path, method):
    (tmp_path / "main.py").write_text(
        "import multiprocessing, structlog, sselog\n"
        f"sselog.install({str(log_path)!r})\n"
        "def work(_=None):\n"
        "    for n in range(500): structlog.get_logger().info('turn.x', sid='s')\n"
        "if __name__ == '__main__':\n"
        f"    context = multiprocessing.get_context({method!r})\n"
        "    work()\n"
        "    child = context.Process(target=work); child.start(); child.join()\n"
        "    with context.Pool(1) as pool: pool.map(work, [0])\n"
    )
    subprocess.run([sys.executable, "main.py"], check=True, timeout=60)
    found = records(log_path, "turn.x")
    assert (len(found), len({(r["run"], r["metadata"]["pid"]) for r in found})) == (1500, 3)
    assert_in_order(records(log_path))


def test_a_dash_writes_to_stdout(tmp_path):
    done = run_python("import sselog; sselog.Recorder('-').session('s').user_message('hi')")
    assert json.loads(done.stdout.splitlines()[1])["event"] == "turn.user_message"
    assert list(tmp_path.iterdir()) == []


def test_a_closed_stdout_is_counted_and_holds_nothing_up():
    source = """
        import os, sys, sselog
        reader, writer = os.pipe(); os.dup2(writer, 1); os.close(reader)
        with sselog.Recorder('-') as rec: rec.session('s').emit('turn.x')
        print(rec.stats().written, rec.stats().dropped, file=sys.stderr)
    """
    assert run_python(source).stderr.splitlines()[-1] == "0 3"


def test_the_sink_alone_is_a_structlog_logger_that_shares_a_recorders_file(rec, log_path):
    with sselog.AsyncFileSink(log_path) as sink:
        structlog.wrap_logger(sink, [JSONLRenderer()]).info("plain")
    assert written(rec) == [{"event": "plain"}]
    assert (sink.write("late"), sink.dropped) == (False, 1)


def test_a_child_dies_of_sigterm_however_early_and_a_late_thread_is_recorded(log_path):
    source = """
        import multiprocessing, sys, threading, time, sselog
        rec, Process = sselog.Recorder(sys.argv[1]), multiprocessing.get_context("fork").Process
        for _ in range(10):
            child = Process(target=time.sleep, args=(20,), daemon=True)
            child.start(); child.terminate(); child.join(10)
            assert child.exitcode == -15
        def leaves_a_thread():
            stream = rec.stream(time.sleep(0.02) or b"data: 1\\n\\n" for _ in range(5))
            threading.Thread(target=list, args=(stream,)).start()
        child = Process(target=leaves_a_thread); child.start(); child.join()
    """
    assert run_python(source, log_path).returncode == 0
    (end,) = map(payload, records(log_path, "sselog.stream_end"))
    assert (end["outcome"], end["events"]) == ("complete", 5)
