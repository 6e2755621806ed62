import subprocess
from collections import Counter

from support import (
    SSELOG,
    expected_of,
    payload,
    python_command,
    records,
    shared,
    sselog_cli,
    wait_until,
)
from support.logs import agents_own, hash_in, recomputed_hash


def test_every_recording_comes_out_byte_for_byte_with_its_number_of_events(log_path):
    paths = sorted(shared("streams").glob("*/*.sse"))
    # A process for each, forked so that Python starts only once.
    each_in_turn = """
        import os, sys, sselog.cli, sselog.recorder
        import gc, pydantic
        pydantic.TypeAdapter(int)  # Typer would load this in each of them
        gc.freeze()
        _, log, *paths = sys.argv
        for path in paths:
            if os.fork() == 0:
                os.dup2(os.open(path, os.O_RDONLY), 0)
                sys.argv[1:] = ["record", "--log", log, "--sid", path]
                sselog.cli.main()
            assert os.wait()[1] == 0
    """
    done = subprocess.run(python_command(each_in_turn, log_path, *paths), capture_output=True)
    assert (done.stdout, done.stderr) == (b"".join(path.read_bytes() for path in paths), b"")
    counts = Counter(record["sid"] for record in agents_own(records(log_path)))
    assert counts == {str(path): expected_of(path)["events"] for path in paths}


def test_bytes_and_records_appear_as_they_arrive_and_a_closed_pipe_ends_quietly(log_path):
    command = [*SSELOG, "record", "--log", log_path, "--prompt", "Why?"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(b"data: 1\n\nda")
        assert process.stdout.read(11) == b"data: 1\n\nda"
        wait_until(lambda: b"data: 1" in log_path.read_bytes())
        process.stdout.close()
        process.stdin.write(b"ta: 2\n\n")
        assert (process.wait(30), process.stderr.read()) == (0, b"")
    prompt, first, _ = agents_own(records(log_path))
    assert hash_in(first) == recomputed_hash(prompt)
    assert payload(records(log_path, "sselog.stream_end")[0])["outcome"] == "abandoned"


def test_an_unwritable_log_is_one_line_and_status_2(tmp_path):
    done = sselog_cli("record", "--log", tmp_path, input="", text=True)
    assert done.returncode == 2
    assert done.stderr == f"sselog: cannot write the log {tmp_path}: Is a directory\n"
