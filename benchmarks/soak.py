"""Writers, random kills, rotation and pruning on one log, and then an account of every record.

    python benchmarks/soak.py [--seconds 120] [--seed 1]

Each writer numbers its events, and stores in shared memory how many calls have returned. The
seed fixes the choices; the moments at which they land vary from run to run.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import sselog

CONTEXT = multiprocessing.get_context("spawn")
ROTATE = "4M"


def work(log, sid, durability, seed, returned):
    chance = random.Random(seed)
    session = sselog.Recorder(log, durability=durability, rotate_bytes=ROTATE).session(sid)
    while True:
        size = 300_000 if chance.random() < 0.002 else chance.randrange(300)
        session.emit("turn.x", n=returned.value, fill="x" * size)
        returned.value += 1
        if chance.random() < 0.1:
            time.sleep(0.002)


class Writer:
    def __init__(self, log, number, chance):
        self.sid, self.durability = f"writer-{number:05}", chance.choice(["queue", "write"])
        self.returned, self.signal = CONTEXT.RawValue("q", 0), None
        arguments = (log, self.sid, self.durability, chance.random(), self.returned)
        self.process = CONTEXT.Process(target=work, args=arguments, daemon=True)
        self.process.start()

    def stop(self, number):
        self.signal = number
        os.kill(self.process.pid, number)
        self.process.join(30)
        assert self.process.exitcode == -number, f"{self.sid} exited with {self.process.exitcode}"


def prune(log, *flags):
    command = [sys.executable, "-m", "sselog", "prune", "--json", "--log", log, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def churn(log, seconds, chance):
    """Returns every writer, the sessions that were erased, and a count of what else was done."""
    writers = [Writer(log, number, chance) for number in range(4)]
    running, erased, doing = list(writers), set(), Counter()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(chance.uniform(0.1, 0.8))
        victim = running.pop(chance.randrange(len(running)))
        victim.stop(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        writers.append(Writer(log, len(writers), chance))
        running.append(writers[-1])
        if chance.random() < 0.1 and victim.returned.value > 1000:
            if chance.random() < 0.5:  # killed part-way, and then run again
                with prune(log, "--sid", victim.sid) as interrupted:
                    time.sleep(chance.uniform(0.3, 1.5))
                    interrupted.kill()
                doing["prunes killed"] += 1
            prune(log, "--sid", victim.sid).communicate()
            erased.add(victim.sid)
        elif chance.random() < 0.2:
            retire(log, doing)
    for writer in running:
        writer.stop(signal.SIGTERM)
    return writers, erased, doing


def retire(log, doing):
    """Retention by age. A hard link keeps each file for the account, if retention deletes it."""
    kept, old = log.parent / "retired", sorted(log.parent.glob("sse_lines.*.gz"))[:-3]
    for path in old:
        os.link(path, kept / path.name)
        os.utime(path, (0, 0))
    prune(log, "--older-than", "30d").communicate()
    assert not any(path.exists() for path in old)
    doing["files retired"] += len(old)


def account(log, writers, erased):
    files = {path.name.removesuffix(".gz"): path for path in log.parent.rglob("sse_lines*.jsonl*")}
    numbers, torn = defaultdict(list), 0
    for _, path in sorted(files.items()):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError:
                    torn += 1
                    assert line.count(b'{"event":') <= 1, "a record is glued to a torn one"
                    continue
                if record["sid"] in erased:
                    assert path.parent.name == "retired", f"{record['sid']} was not erased"
                elif record["event"] == "turn.x":
                    numbers[record["sid"]].append(json.loads(record["line"][6:])["payload"]["n"])
    unwritten = 0
    for writer in [writer for writer in writers if writer.sid not in erased]:
        found, returned = numbers[writer.sid], writer.returned.value
        assert found == list(range(len(found))), f"{writer.sid} has a gap, repeat or inversion"
        assert len(found) <= returned + 1
        may_lose = writer.durability == "queue" and writer.signal == signal.SIGKILL
        assert may_lose or len(found) >= returned, f"{writer.sid} lost records"
        unwritten += max(returned - len(found), 0)
    return {
        "records": sum(map(len, numbers.values())),
        "files": len(files),
        "torn lines": torn,
        "records in the queues of killed writers": unwritten,
    }


def main():
    parser = argparse.ArgumentParser(description="Soak the sink.")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "sse_lines.jsonl")
        (log.parent / "retired").mkdir()
        writers, erased, doing = churn(log, asked.seconds, random.Random(asked.seed))
        doing |= Counter(f"writers ended by {writer.signal.name}" for writer in writers)
        for what, count in {
            **doing,
            "sessions erased": len(erased),
            **account(log, writers, erased),
        }.items():
            print(f"{count:>10,}  {what}")
    print("every record is accounted for")


if __name__ == "__main__":
    main()
