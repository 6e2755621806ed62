"""Checks on a written log that use none of sselog's code."""

import fcntl
import gzip
import json
from collections import Counter
from contextlib import contextmanager

from blake3 import blake3

from support import data, payload, records


@contextmanager
def stalled(path):
    """Holds the log's lock, so that nothing can be written."""
    with open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def written(rec, event=None):
    assert rec.flush(30)
    return records(rec.settings.path, event)


def agents_own(found):
    return [record for record in found if not record["event"].startswith("sselog.")]


def ends(rec):
    return [payload(record) for record in written(rec, "sselog.stream_end")]


def hash_in(record):
    return record["metadata"].get("user_msg_hash")


def recomputed_hash(record):
    message = data(record)["payload"].get("message", "")
    if not isinstance(message, str):
        message = json.dumps(message, separators=(",", ":"), ensure_ascii=False)
    text = f"{message}::{record['t']}::{record['metadata']['pid']}::{record['sid']}"
    return blake3(text.encode()).hexdigest()


def all_lines(log):
    """Every line of a log and its rotated files, oldest first."""
    lines = []
    for path in sorted(log.parent.glob(f"{log.stem}*.jsonl*")):
        if not (path.suffix == ".gz" and path.with_suffix("").exists()):
            content = path.read_bytes()
            lines += (gzip.decompress(content) if path.suffix == ".gz" else content).split(b"\n")
    return [line for line in lines if line]


def all_records(log):
    return [json.loads(line) for line in all_lines(log)]


def assert_in_order(found):
    """No gap, repeat or inversion, and no hash before its own session's message."""
    counts, known = Counter(), set()
    for record in found:
        turn = (record["run"], record["flow_id"])
        assert record["data_count"] == counts[turn], record
        counts[turn] += 1
        if record["event"] == "turn.user_message":
            known.add((record["run"], hash_in(record)))
        assert hash_in(record) is None or (record["run"], hash_in(record)) in known, record
