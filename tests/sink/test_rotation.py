import gzip
import os
import stat
import subprocess
import time

import duckdb
import pandas as pd

import sselog
from support import payload, program, python_command, wait_until
from support.logs import all_records, assert_in_order


def fill(log_path, count=200, **settings):
    with sselog.Recorder(log_path, rotate_bytes="10K", **settings) as rec:
        for n in range(count):
            rec.session("s").emit("turn.x", n=n)
    return sorted(log_path.parent.glob("sse_lines*.jsonl*"))


def numbers(log_path):
    return [payload(record)["n"] for record in all_records(log_path) if record["event"] == "turn.x"]


def test_rotated_files_sort_by_time_and_stay_within_the_size(log_path):
    files = fill(log_path, compress=False)
    assert (len(files) > 5, files[-1]) == (True, log_path)
    assert max(path.stat().st_size for path in files) <= 10 * 1024
    assert numbers(log_path) == list(range(200))


def test_compressed_files_are_private_and_jq_pandas_and_duckdb_read_them(log_path):
    *rotated, _ = files = fill(log_path)
    assert {(path.suffix, stat.S_IMODE(path.stat().st_mode)) for path in rotated} == {
        (".gz", 0o600)
    }
    pipeline = f"gzip -dcf logs/sse_lines*.jsonl* | {program('jq')} -s length"
    assert subprocess.check_output(pipeline, shell=True) == b"202\n"
    assert sum(len(pd.read_json(path, lines=True)) for path in files) == 202
    assert duckdb.sql("select count(*) from read_json('logs/sse_lines*.jsonl*')").fetchall() == [
        (202,)
    ]


def test_a_kill_in_mid_compression_loses_nothing_and_the_next_process_finishes(log_path):
    rotated = log_path.with_name("sse_lines.20260101T000000.000000Z.jsonl")
    log_path.parent.mkdir()
    rotated.write_bytes(content := os.urandom(30 * 2**20))
    scratch = log_path.with_name(".sse_lines.jsonl.tmp")
    waits = "import sys, time, sselog; sselog.Recorder(sys.argv[1]); time.sleep(60)"
    with subprocess.Popen(python_command(waits, log_path)) as process:
        wait_until(scratch.exists)
        process.kill()
    assert sorted(log_path.parent.glob("sse_lines*")) == [rotated, log_path]
    with sselog.Recorder(log_path):
        wait_until(lambda: not rotated.exists(), 60)
    assert gzip.decompress(rotated.with_suffix(".jsonl.gz").read_bytes()) == content
    assert not scratch.exists()


def test_retention_by_size_deletes_the_oldest_and_only_this_logs_rotated_files(log_path):
    log_path.parent.mkdir()
    names = ["sse_lines.jsonl.1", "sse_lines.keep.jsonl", "b.20200101T000000.000000Z.jsonl"]
    others = [log_path.with_name(name) for name in names]
    [path.touch() for path in others]
    files = fill(log_path, compress=False, retention_bytes="30K")
    assert all(path.exists() for path in others)
    assert sum(path.stat().st_size for path in files) <= 40 * 1024
    assert numbers(log_path) == list(range(numbers(log_path)[0], 200)) != list(range(200))


def test_retention_by_age_is_off_by_default(log_path):
    oldest, *_ = fill(log_path)
    os.utime(oldest, (0, time.time() - 40 * 86400))
    fill(log_path)
    assert_in_order(all_records(log_path))
    before = set(log_path.parent.glob("sse*"))
    with sselog.Recorder(log_path, retention_age="30d"):
        wait_until(lambda: not oldest.exists())
    assert set(log_path.parent.glob("sse*")) == before - {oldest}
