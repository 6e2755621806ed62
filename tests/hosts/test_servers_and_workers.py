"""The real programs that agents run in."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from jupyter_client import KernelManager

from support import payload, records, run_python, wait_until
from support.logs import assert_in_order


@contextmanager
def running(module, *arguments, **options):
    environment = os.environ | {"HOME": os.getcwd(), "XDG_RUNTIME_DIR": os.getcwd()}
    command = [sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, env=environment, process_group=0, **options) as process:
        try:
            yield
            process.terminate()
            assert process.wait(60) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too


def outcomes(log):
    return [payload(record)["outcome"] for record in records(log, "sselog.stream_end")]


@pytest.mark.parametrize("flags", ["-k sync --preload", "-k gevent", "-k gevent --preload"])
def test_gunicorn(log_path, flags):
    app = f"""
        import time, sselog
        rec = sselog.install({str(log_path)!r})
        def answer():
            time.sleep(0.01)
            yield b"data: 1\\n\\n"
        def app(environ, start):
            session = rec.session(environ["PATH_INFO"])
            session.user_message("hi")
            start("200 OK", [])
            return session.stream(answer())
    """
    Path("app.py").write_text(textwrap.dedent(app))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [*flags.split(), "-b", f"fd://{listener.fileno()}", "app:app"]
        with running("gunicorn", *arguments, pass_fds=[listener.fileno()]):
            for n in range(3):
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/{n}"
                assert httpx2.get(url, timeout=60).text == "data: 1\n\n"
    assert outcomes(log_path) == ["complete"] * 3
    assert len(records(log_path, "sselog.session_end")) == 3
    assert_in_order(records(log_path))


@pytest.mark.slow
def test_celery_with_a_time_limit_and_workers_that_are_replaced(log_path):
    app = f"""
        import gc, itertools, os, sys, billiard.util, celery.signals, structlog, sselog
        from celery.exceptions import SoftTimeLimitExceeded
        rec = sselog.install({str(log_path)!r})
        app = celery.Celery(broker="filesystem://")
        folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], "queue")
        app.conf.broker_transport_options = folders | {{"polling_interval": 0.05}}
        @app.task(soft_time_limit=0.2)
        def job(sid):
            # A limit that falls in a collection is raised in a weak reference's callback,
            # where Python discards it.
            gc.disable()
            log = structlog.get_logger(sid=sid)
            try:
                for n in itertools.count(): log.debug("turn.step", n=n)
            except SoftTimeLimitExceeded:
                log.info("turn.timed_out")
        @celery.signals.worker_process_init.connect
        def on_start(**_):
            # Otherwise Linux kills a replacement when the thread that forked it ends. It then
            # holds the pool's lock, and Celery's shutdown hangs, with or without sselog.
            if sys.platform == "linux": billiard.util.set_pdeathsig(0)
            open(f"worker-{{os.getpid()}}", "w").close()
    """
    Path("app.py").write_text(textwrap.dedent(app))
    os.mkdir("queue")
    # The jobs come first, because a running worker could read one that is half written.
    sender = run_python("import app; app.job.delay('a'); app.job.delay('b')")
    assert sender.returncode == 0, sender.stderr
    flags = "-A app worker -c 1 --max-tasks-per-child 1 --without-mingle --without-gossip"
    with running("celery", *flags.split(), "--without-heartbeat"):
        wait_until(lambda: len(list(Path().glob("worker-*"))) == 3, 60)
    assert len(records(log_path, "sselog.session_end")) == 2
    found = records(log_path, "turn.timed_out")
    assert len({(record["sid"], record["metadata"]["pid"]) for record in found}) == 2


@pytest.mark.parametrize("installed", ["before the fork", "in the job"])
def test_a_forked_job_that_ends_in_os_exit_as_in_rq(log_path, installed):
    source = """
        import os, sys, structlog
        real_exit = os._exit
        def install():
            import sselog
            return sselog.install(sys.argv[1])
        rec = sys.argv[2] == "before the fork" and install()
        for job in range(3):
            if (child := os.fork()) == 0:
                session = (rec or install()).session(job)
                session.user_message("hi")
                list(session.stream([b"data: 1\\n\\n"]))
                os._exit(7)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), os._exit is real_exit)
    """
    assert run_python(source, log_path, installed).stdout == "7 True\n" * 3
    assert outcomes(log_path) == ["complete"] * 3
    assert len(records(log_path, "sselog.session_end")) == 3


def test_a_child_is_recorded_where_something_else_has_wrapped_os_exit(log_path):
    source = """
        import multiprocessing, os, sys, sselog
        rec, real_exit = sselog.install(sys.argv[1]), os._exit
        os._exit = lambda status: real_exit(7)  # as coverage tools do
        work = lambda: list(rec.stream([b"data: 1\\n\\n"]))
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start(); child.join()
        print(child.exitcode)
    """
    assert run_python(source, log_path).stdout == "7\n"
    assert outcomes(log_path) == ["complete"]
    assert len(records(log_path, "sselog.session_end")) == 1


def test_trio(log_path, server):
    server.reply(b"data: 1\n\n")
    source = """
        import fcntl, sys, httpx2, trio, sselog
        async def main():
            async with sselog.install(sys.argv[1]) as rec, httpx2.AsyncClient() as client:
                rec.tap(client)
                with open(sys.argv[1]) as holder:
                    fcntl.flock(holder, fcntl.LOCK_EX)
                    await client.get(sys.argv[2])
                    async def let_go():
                        await trio.sleep(0.05)
                        holder.close()
                    async with trio.open_nursery() as tasks:
                        tasks.start_soon(let_go)
                        print(await rec.aflush(20))
        trio.run(main)
    """
    assert run_python(source, log_path, server.url).stdout == "True\n"
    assert outcomes(log_path) == ["complete"]


def test_a_notebook_cell_that_is_run_twice(log_path, tmp_path, monkeypatch):
    cell = f"""
        import structlog, sselog
        rec = sselog.install({str(log_path)!r})
        structlog.get_logger().info("turn.user_message", message="hi")
        rec.flush()
    """
    monkeypatch.setenv("HOME", str(tmp_path))
    kernel = KernelManager(ip="127.0.0.1")
    kernel.start_kernel()
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        cells = [cell, cell, cell + "    sselog.install()"]
        replies = [client.execute(textwrap.dedent(each), reply=True, timeout=60) for each in cells]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert [each["content"].get("ename") for each in replies] == [
        None,
        None,
        "AlreadyInstalledError",
    ]
    assert len(records(log_path, "turn.user_message")) == 3
