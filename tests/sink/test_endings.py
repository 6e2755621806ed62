"""However the process ends, what it recorded is in the file."""

import signal
import subprocess
import textwrap

import httpx2
import pytest

from support import payload, python_command, records, run_python, wait_until
from support.logs import assert_in_order, hash_in

SET_UP = """
import atexit, asyncio, os, signal, sys, threading, time, structlog
structlog.configure([structlog.processors.JSONRenderer()])
log = structlog.get_logger().bind(sid="s")
def burst():
    for n in range(2000):
        log.info("turn.delta", n=n)
def start(**settings):
    import sselog
    rec = sselog.install(sys.argv[1], **settings)
    log.info("turn.user_message", message="hi")
    return rec
"""


def run(source, log_path):
    return run_python(SET_UP + textwrap.dedent(source), log_path)


def spawn(source, log_path):
    command = python_command(SET_UP + textwrap.dedent(source), log_path)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


ENDINGS = {
    "return": ("start(); burst()", 0),
    "exception": ("start(); burst(); 1 / 0", 1),
    "ctrl-c": ("start(); burst(); signal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    "asyncio.run": ("async def main(): start(); burst()\nasyncio.run(main())", 0),
    "late thread": ("start(); threading.Timer(0.2, burst).start()", 0),
    "exit hook before ours": ("start(); atexit.register(burst)", 0),
    "exit hook after ours": ("atexit.register(burst); start()", 0),
    "set up in an exit hook": (
        "import sselog.recorder; atexit.register(lambda: (start(), burst()))",
        0,
    ),
    "finalizer": ("class Last:\n def __del__(self): burst()\nlast = Last(); start()", 0),
    "sigterm": ("start(); burst(); os.kill(os.getpid(), 15); time.sleep(30)", -signal.SIGTERM),
    "kill, write": ("start(durability='write'); burst(); os.kill(os.getpid(), 9)", -signal.SIGKILL),
    "_exit, fsync": ("start(durability='fsync'); burst(); os._exit(3)", 3),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_everything_is_written_and_the_status_is_the_usual_one(log_path, ending):
    source, status = ENDINGS[ending]
    done = run(source, log_path)
    assert (done.returncode, "sselog" in done.stderr) == (status, False)
    deltas = records(log_path, "turn.delta")
    assert [payload(record)["n"] for record in deltas] == list(range(2000))
    assert all(map(hash_in, deltas))
    assert_in_order(records(log_path))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_in_a_tight_loop_leaves_no_gap_and_ends_open_streams(log_path, number):
    source = "stream = start().stream([]); burst(); print(flush=True)\nwhile True: burst()"
    with spawn(source, log_path) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == -number
    found = records(log_path)
    assert_in_order(found)
    assert found[-1]["event"] == "sselog.session_end"
    assert [payload(r)["outcome"] for r in records(log_path, "sselog.stream_end")] == ["abandoned"]


def test_sigterm_is_taken_only_where_it_is_free_and_is_given_back(log_path):
    done = run(
        """
        def free(): print(signal.getsignal(15) == signal.SIG_DFL)
        with start(): free()
        free()
        with start(handle_sigterm=False): free()
        with start():
            ours = signal.signal(15, lambda *given: (ours(*given), print("mine")))
            signal.raise_signal(15)
        with start():
            signal.raise_signal(15)
        """,
        log_path,
    )
    assert (done.stdout.split(), done.returncode) == (["False", "True", "True", "mine", "mine"], 0)


@pytest.mark.parametrize("before_uvicorn", [True, False])
def test_sigterm_under_uvicorn_keeps_what_shutdown_logs(log_path, before_uvicorn):
    source = f"""
        import contextlib, socket, fastapi, uvicorn
        @contextlib.asynccontextmanager
        async def lifespan(app):
            {before_uvicorn} or start()
            yield
            burst()
        {before_uvicorn} and start()
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(fastapi.FastAPI(lifespan=lifespan))).run([listener])
    """
    with spawn(source, log_path) as process:
        httpx2.get(f"http://127.0.0.1:{int(process.stdout.readline())}", timeout=30)
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert len(records(log_path, "turn.delta")) == 2000


def test_records_appear_without_a_flush_so_a_kill_loses_only_the_queue(log_path):
    with spawn("start(); burst(); time.sleep(60)", log_path) as process:
        wait_until(lambda: log_path.exists() and log_path.read_bytes().count(b"\n") == 2002)
        process.kill()
    assert_in_order(records(log_path))


def test_a_daemon_thread_that_is_still_logging_does_not_hang_the_exit(log_path):
    source = """
        class Last:
            def __del__(self): log.info("turn.last")
        last = Last()
        start(flush_timeout=0.5)
        endless = ("while True: log.info('turn.x')", {"log": log})
        threading.Thread(target=exec, args=endless, daemon=True).start()
        time.sleep(0.05)
    """
    assert run(source, log_path).returncode == 0
    assert_in_order(records(log_path))


@pytest.mark.parametrize("durability", ["queue", "write"])
def test_signal_handlers_and_finalizers_can_log_at_any_moment(log_path, durability):
    done = run(
        f"""
        import gc, itertools
        rec = start(durability={durability!r})
        session, hashes, made = rec.session("s"), [], itertools.count()
        class Garbage:
            def __init__(self): self.cycle = self; next(made)
            def __del__(self): log.info("turn.collected")
        def on_alarm(*_):
            hashes.append(session.user_message("interrupt"))
            list(session.stream([b"data: 1\\n\\n"]))
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
        signal.signal(signal.SIGALRM, on_alarm)
        on_alarm()
        gc.set_threshold(7)
        n = 0
        while len(hashes) < 200:
            Garbage()
            log.info("turn.delta", n=n)
            n += 1
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        gc.collect()
        print(n, next(made), *hashes)
        """,
        log_path,
    )
    assert done.stderr == ""
    logged, made, *hashes = done.stdout.split()
    assert_in_order(records(log_path))
    assert [payload(r)["n"] for r in records(log_path, "turn.delta")] == list(range(int(logged)))
    assert len(records(log_path, "turn.collected")) == int(made)
    assert [hash_in(record) for record in records(log_path, "turn.user_message")[1:]] == hashes
    assert len(records(log_path, "sselog.stream_end")) == len(hashes)


def test_a_signal_handler_can_close_the_recorder_in_the_middle_of_a_record(log_path):
    source = """
        def stop(*_):
            log.info("turn.last")
            rec.close()
            stopped.append(True)
        signal.signal(signal.SIGALRM, stop)
        for attempt in range(40):
            rec, stopped = start(), []
            signal.setitimer(signal.ITIMER_REAL, 0.002 + attempt / 50_000)
            while not stopped: log.info("turn.user_message", message="x")
    """
    assert run(source, log_path).returncode == 0
    assert len(records(log_path, "turn.last")) == len(records(log_path, "sselog.session_end")) == 40
    assert_in_order(records(log_path))
