import json
import os
import pty
import socket
import subprocess
import tty
from contextlib import suppress

import pytest

from support import python_command

WORKER = """
    import os, sys, sselog
    os.set_blocking(1, sys.argv[2] == "True")
    recorders = [sselog.Recorder("-", flush_timeout="60s") for _ in range(2)]
    print(file=sys.stderr, flush=True)
    sys.stdin.read()
    for n in range(4):
        for at, rec in enumerate(recorders):
            rec.session(f"{sys.argv[1]}-{at}").user_message(f"{n} " + "word " * 30_000)
"""


def terminal():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


def sockets():
    return [end.detach() for end in socket.socketpair()]


@pytest.mark.parametrize(
    ("ends", "blocks"), [(os.pipe, True), (os.pipe, False), (sockets, True), (terminal, False)]
)
@pytest.mark.slow
def test_processes_and_recorders_that_share_stdout_tear_no_line(ends, blocks):
    ours, theirs = ends()
    pipes = {"stdin": subprocess.PIPE, "stdout": theirs, "stderr": subprocess.PIPE}
    workers = [subprocess.Popen(python_command(WORKER, n, blocks), **pipes) for n in range(3)]
    os.close(theirs)
    for worker in workers:
        with worker.stderr:
            worker.stderr.readline()
    for worker in workers:
        worker.stdin.close()
    output = bytearray()
    with open(ours, "rb", buffering=0) as source, suppress(OSError):  # a terminal ends with EIO
        while chunk := source.read(4096):
            output += chunk
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    events = [json.loads(line)["event"] for line in output.splitlines()]
    assert events.count("turn.user_message") == 3 * 2 * 4
