import asyncio
import gzip
import os
import random
import shutil
import subprocess
from functools import cache
from itertools import islice

import pytest

import sselog
from read.agent import recorded
from read.logs import encode
from sselog.errors import SselogError
from sselog.logfiles import next_rotated_path, rotated_files
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import Follower
from support import program, python_command, sselog_cli, wait_until


@cache
def lines_of(sid):
    """Numbered records, for a `Stage` to append when it chooses."""

    def count(agent):
        session = agent.session(sid)
        for number in range(1000):
            session.log("turn.n" if sid == "kept" else "turn.other", n=number)

    return [encode(record).encode() + b"\n" for record in recorded(count)[1:]]


class Stage:
    """A log, and what writers and their tools do to it."""

    def __init__(self, path):
        self.path, self.written, self._others = path, [], iter(lines_of("erased"))

    def line(self):
        self.written.append(len(self.written))
        return lines_of("kept")[self.written[-1]]

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def write(self):
        self.append(self.line())

    def write_other(self):
        self.append(next(self._others))

    def rotate(self):
        if self.path.exists() and self.path.stat().st_size:
            self.path.rename(next_rotated_path(self.path))

    def compress(self):
        for _, file in rotated_files(self.path):
            if file.suffix != ".gz":
                file.with_name(file.name + ".gz").write_bytes(gzip.compress(file.read_bytes()))
                file.unlink()

    def prune(self):
        if self.path.exists():
            kept = [line for line in self.path.read_bytes().splitlines(True) if b"kept" in line]
            self.path.with_name(".copy").write_bytes(b"".join(kept))
            self.path.with_name(".copy").replace(self.path)

    def _shift(self):
        def name(number):
            return self.path.with_name(f"{self.path.name}.{number}" + ".gz" * (number > 1))

        for number in range(len(os.listdir(self.path.parent)), 1, -1):
            if name(number).exists():
                name(number).rename(name(number + 1))
        if name(1).exists():
            name(2).write_bytes(gzip.compress(name(1).read_bytes()))
            name(1).unlink()
        return name(1)

    def logrotate_create(self):
        if self.path.exists():
            self.path.rename(self._shift())
            self.path.touch()

    def logrotate_copytruncate(self):
        if self.path.exists():
            shutil.copy(self.path, self._shift())
            os.truncate(self.path, 0)


def follower_of(path, last=0):
    return Follower(Logs(path, must_exist=False), Filters(), last)


def numbers(records):
    return [record.payload["n"] for record in records if record.event == "turn.n"]


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(
    "tools",
    [
        ["rotate", "compress"],
        ["rotate", "compress", "prune", "write_other"],
        ["logrotate_create"],
        ["logrotate_copytruncate"],
    ],
    ids="+".join,
)
def test_nothing_is_missed_or_repeated_whatever_happens_between_polls(tools, seed, tmp_path):
    stage, chance = Stage(tmp_path / "log.jsonl"), random.Random(seed)

    def something_happens():
        for step in chance.choices(["write", "write", *tools], k=chance.randint(0, 6)):
            getattr(stage, step)()

    something_happens()
    follower, seen = follower_of(stage.path, None), []
    for _ in range(8):
        seen += numbers(follower.poll())
        assert seen == stage.written
        something_happens()
    follower.close()


def test_a_half_written_line_waits_for_its_end(tmp_path):
    stage = Stage(tmp_path / "log.jsonl")
    stage.write()
    line = stage.line()
    stage.append(line[:40])
    follower = follower_of(stage.path, 5)
    assert numbers(follower.poll()) == [0]
    stage.append(line[40:-1])
    assert numbers(follower.poll()) == []
    stage.append(b"\n")
    assert numbers(follower.poll()) == [1]


def test_following_starts_at_the_call_with_the_last_records(tmp_path):
    stage = Stage(tmp_path / "log.jsonl")
    for step in (stage.write, stage.write, stage.rotate, stage.compress, stage.write):
        step()
    new, recent = sselog.follow(stage.path), sselog.follow(stage.path, last=2, event="turn.*")
    stage.write()
    assert numbers(islice(new, 1)) == [3]
    assert numbers(islice(recent, 3)) == [1, 2, 3]


def test_a_log_that_appears_in_a_folder_is_followed_from_its_start(tmp_path):
    follower = follower_of(tmp_path / "fleet")
    assert list(follower.poll()) == []
    (tmp_path / "fleet").mkdir()
    stage = Stage(tmp_path / "fleet" / "host.jsonl")
    for step in (stage.write, stage.rotate, stage.write):
        step()
    assert wait_until(lambda: numbers(follower.poll())) == [0, 1]


def test_a_file_that_cannot_grow_by_lines_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(Stage(tmp_path).line()))
    with pytest.raises(SselogError, match="cannot follow"):
        sselog.follow("log")


WRITER = """
    import sys, sselog
    with sselog.Recorder(sys.argv[1], rotate_bytes="20K") as recorder:
        session = recorder.session(sys.argv[2])
        for n in range(1500):
            session.emit("turn.n", n=n)
            if n % 25 == 0:
                recorder.flush()
"""


def test_real_writers_that_rotate_are_followed_in_order(log_path):
    records = sselog.follow(log_path, event="turn.n")
    writers = [subprocess.Popen(python_command(WRITER, log_path, sid)) for sid in "ab"]
    seen = list(islice(records, 3000))
    assert [writer.wait() for writer in writers] == [0, 0]
    for sid in "ab":
        assert numbers(record for record in seen if record.sid == sid) == list(range(1500))
    assert len(rotated_files(log_path)) > 5


def test_the_real_prune_and_logrotate_cause_no_repeats(tmp_path):
    stage = Stage(tmp_path / "log.jsonl")
    follower = follower_of(stage.path)
    config = tmp_path / "config"
    config.write_text(f"{stage.path} {{\nrotate 5\ncompress\ncreate\n}}\n")
    logrotate = [program("logrotate"), "-f", "-s", tmp_path / "state", config]
    seen = []
    for tool in (
        lambda: sselog_cli("prune", "--log", stage.path, "--sid", "erased"),
        lambda: subprocess.run(logrotate),
    ):
        for step in (stage.write_other, stage.write):
            step()
        seen += numbers(follower.poll())
        stage.write()
        assert tool().returncode == 0
        stage.write()
    assert seen + numbers(follower.poll()) == stage.written


def test_afollow_leaves_the_loop_free_and_can_be_cancelled(tmp_path):
    stage = Stage(tmp_path / "log.jsonl")

    async def main():
        seen, records = asyncio.Queue(), sselog.afollow(stage.path)

        async def listen():
            async for record in records:
                seen.put_nowait(record)

        listener, found = asyncio.create_task(listen()), []
        for _ in range(3):
            stage.write()
            stage.rotate()
            found.append(await seen.get())
        listener.cancel()
        with pytest.raises(asyncio.CancelledError):
            await listener
        return found

    assert numbers(asyncio.run(main())) == [0, 1, 2]
