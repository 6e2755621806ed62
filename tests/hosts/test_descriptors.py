"""The host closes every descriptor, and gets the same numbers again for files of its own."""

import gzip
import os
from pathlib import Path

import pytest

from support import records, run_python

TAKE_OVER = """
import os, resource, sys, time, warnings, daemon, sselog
warnings.filterwarnings("ignore", ".*use of fork")
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
def take_over():
    keep = dict(stdout=sys.stdout, stderr=sys.stderr, working_directory=os.getcwd())
    daemon.DaemonContext(detach_process=False, signal_map={}, **keep).open()
    return [open(f"host{n}", "wb", buffering=0) for n in range(600)]
def use(files):
    for file in files: file.write(b"mine")
"""


def assert_untouched():
    assert [path.read_bytes() for path in Path().glob("host*")] == [b"mine"] * 600


@pytest.mark.parametrize("path", ["log.jsonl", "-"])
def test_the_hosts_files_are_neither_written_to_nor_closed(path):
    source = """
rec = sselog.install(sys.argv[1]); rec.session("s").user_message("before"); rec.flush()
files = take_over()
rec.session("s").user_message("after"); rec.flush()
if (child := os.fork()) == 0:
    rec.session("s").user_message("in a child"); rec.flush()
    os._exit(0 if all(os.fstat(file.fileno()) for file in files) else 1)
assert os.waitpid(child, 0)[1] == 0 and rec.close()
use(files)
"""
    done = run_python(TAKE_OVER + source, path)
    assert (done.returncode, done.stderr) == (0, "")
    assert_untouched()
    logged = done.stdout if path == "-" else Path(path).read_text()
    assert logged.count('"event":"turn.user_message"') == 3
    assert list(Path().glob(".*.writer")) == []


def test_nor_in_the_middle_of_compressing_a_rotated_file():
    rotated, content = Path("log.20260101T000000.000000Z.jsonl"), os.urandom(9 * 2**20)
    rotated.write_bytes(content)
    source = """
import gzip, threading
reached, go, write = threading.Event(), threading.Event(), gzip.GzipFile.write
def pausing(*given):
    reached.set(); go.wait()
    return write(*given)
gzip.GzipFile.write = pausing
rec = sselog.install("log.jsonl"); reached.wait()
files = take_over(); go.set()
while os.path.exists(sys.argv[1]): time.sleep(0.01)
rec.close(); use(files)
"""
    done = run_python(TAKE_OVER + source, rotated)
    assert (done.returncode, done.stderr) == (0, "")
    assert_untouched()
    assert gzip.decompress(Path(f"{rotated}.gz").read_bytes()) == content


@pytest.mark.parametrize("has_full_sync", [True, False])
def test_what_macos_answers_on_a_file_system_without_locks(log_path, has_full_sync):
    source = f"""
        import errno, fcntl, os, sys
        errno.ENOTSUP, fcntl.F_FULLFSYNC, control, syncs = 45, 51, fcntl.fcntl, set()
        def unsupported(*given): raise OSError(errno.ENOTSUP, "Operation not supported")
        def like_macos(fd, command, *rest):
            if command != fcntl.F_FULLFSYNC: return control(fd, command, *rest)
            syncs.add("full") if {has_full_sync} else unsupported()
        fcntl.flock, fcntl.fcntl, os.fsync = unsupported, like_macos, lambda fd: syncs.add("plain")
        import sselog
        rec = sselog.install(sys.argv[1], durability="fsync")
        syncs.clear(); rec.session("s").emit("turn.x")
        print(*syncs)
    """
    assert run_python(source, log_path).stdout.split() == ["full" if has_full_sync else "plain"]
    assert len(records(log_path, "turn.x")) == 1


def test_a_file_that_has_become_descriptor_1_is_not_stdout():
    source = """
        import os, sys, sselog
        rec = sselog.Recorder("-")
        os.close(1); os.closerange(3, 1024)
        with open("host", "wb") as file:
            rec.session("s").user_message("private"); rec.close()
            print(file.fileno(), rec.stats().dropped, file=sys.stderr)
        os._exit(0)
    """
    assert run_python(source).stderr.splitlines()[-1] == "1 3"
    assert Path("host").read_bytes() == b""
