"""Times the readers as whole processes, beside jq and grep selecting one prompt's records.

    python benchmarks/read.py [--records 1000000] [--repeat 3] [--logged] [--one-session]
                              [--older] [--log FILE] [--baseline FOLDER]

The commands take turns, on a file that is in the page cache. Each figure is the best of its runs.
All but "turns, first" find the index built. `--baseline` adds another checkout's `turns`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SSELOG = [sys.executable, "-m", "sselog"]
# An installed package has its bytecode, so no run but the first should compile any.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    lines: int


def measure(command: list[str], repeat: int) -> Measure:
    return min(_run(command) for _ in range(repeat))


def _run(command: list[str]) -> Measure:
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        lines = sum(1 for _ in output)
    if process.returncode or not (lines or "-o" in command):
        sys.exit(f"{' '.join(command)} exited with {process.returncode} and {lines} lines")
    unit = 1 if sys.platform == "darwin" else 1024
    return Measure(seconds, usage.ru_maxrss * unit / 1e6, lines)


def forget_index(log: Path) -> None:
    for file in log.parent.glob(f".{log.stem}*.sselog-index*"):
        file.unlink()


def middle_hash(log: Path) -> str:
    key = b'"user_msg_hash":"'
    with open(log, "rb") as file:
        file.seek(log.stat().st_size // 2)
        line = next(line for line in file if line.startswith(b'{"event"') and key in line)
    return line.partition(key)[2][:64].decode()


def report(log: Path, repeat: int, baseline: Path | None) -> None:
    digest, source = middle_hash(log), ["--log", str(log)]
    peers = {
        "jq select(HASH)": ["jq", "-c", f'select(.metadata.user_msg_hash=="{digest}")', str(log)],
        "grep HASH (the limit)": ["grep", "-F", digest, str(log)],
    }
    if baseline:
        peers["the baseline's turns"] = ["env", "-C", str(baseline), *SSELOG, "turns", *source]
    commands = {
        "turns, first": ["turns", *source],
        "show HASH": ["show", digest, *source],
        "show HASH --json": ["show", digest, "--json", *source],
        "show SHORT_HASH": ["show", digest[:8], *source],
        "turns": ["turns", *source],
        "tail --hash HASH --raw": ["tail", "--hash", digest, "--all", "--raw", *source],
        "tail": ["tail", *source],
        "--help": ["--help"],
    }
    everything = peers | {f"sselog {name}": SSELOG + rest for name, rest in commands.items()}
    rounds = []
    for _ in range(repeat):
        forget_index(log)
        rounds.append({name: _run(each) for name, each in everything.items()})
    measured = {name: min(each[name] for each in rounds) for name in everything}
    jq = measured["jq select(HASH)"]
    if measured["sselog tail --hash HASH --raw"].lines != jq.lines:
        sys.exit("sselog and jq selected different records")
    turns = measured["sselog turns"].lines - 1
    print(f"{log.stat().st_size / 1e6:,.0f} MB, {turns:,} turns, {os.cpu_count()} cores")
    print(f"{'':32}{'seconds':>8}{'times jq':>10}{'peak MB':>9}")
    for name, each in measured.items():
        print(f"{name:32}{each.seconds:8.2f}{jq.seconds / each.seconds:10.1f}{each.megabytes:9.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the readers beside jq and grep.")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--logged", action="store_true", help="log calls, not tapped streams")
    parser.add_argument("--one-session", action="store_true", help="one session, not hundreds")
    parser.add_argument("--older", action="store_true", help="as the first release wrote it")
    parser.add_argument("--log", type=Path, help="a log to use in place of a generated one")
    parser.add_argument("--baseline", type=Path, help="another checkout of sselog")
    asked = parser.parse_args()
    if not shutil.which("jq"):
        sys.exit("this benchmark needs jq")
    with tempfile.TemporaryDirectory() as folder:
        log = asked.log or Path(folder, "sse_lines.jsonl")
        if not asked.log:
            # In a process of its own, because a child's peak memory starts at its parent's.
            generator = [sys.executable, Path(__file__).with_name("sample_log.py")]
            options = ["--logged"] * asked.logged + ["--one-session"] * asked.one_session
            options += ["--older"] * asked.older
            subprocess.run([*generator, log, str(asked.records), *options], check=True)
        report(log, asked.repeat, asked.baseline)


if __name__ == "__main__":
    main()
