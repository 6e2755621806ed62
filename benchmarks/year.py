"""Times questions about a year of logs as whole processes, beside jq and DuckDB on the same files.

    python benchmarks/year.py [--days 365] [--folder FOLDER] [--no-peers]

A log of a tenth as many days shows how the times grow. `--folder` keeps the logs for the next run.
Each warm figure is the best of five runs. The first runs and the peers run once.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from read import SSELOG, Measure, forget_index, measure

RARE_WORD = "quokka"
REPEAT = 5


def generated(folder: Path, days: int) -> tuple[Path, int]:
    """Return the log and the size of its text."""
    size = folder.with_suffix(".size")
    if not size.exists():
        generator = [sys.executable, Path(__file__).with_name("year_log.py")]
        size.write_bytes(subprocess.check_output([*generator, folder, "--days", str(days)]))
    return folder / "sse_lines.jsonl", int(size.read_text())


def old_hash(log: Path) -> str:
    """Return that of a turn at the end of an archive, where it takes longest to reach."""
    until = f"{datetime.now(UTC) - timedelta(days=7):%F}"
    asked = [*SSELOG, "turns", "--until", until, "-n", "1", "--json", "--log", log]
    return json.loads(subprocess.check_output(asked))["user_msg_hash"]


def sselog_times(log: Path, size: int) -> tuple[str, dict[str, Measure]]:
    def timed(*arguments: str, repeat: int = REPEAT) -> Measure:
        return measure([*SSELOG, *arguments, "--log", str(log)], repeat)

    forget_index(log)
    first = {
        "turns --since 1d": timed("turns", "--since", "1d", repeat=1),
        "turns --by month": timed("turns", "--by", "month", repeat=1),
        "turns --grep WORD": timed("turns", "--grep", RARE_WORD, repeat=1),
    }
    index = sum(each.stat().st_size for each in log.parent.glob(".*sselog-index*"))
    print(f"{size / 1e6:,.0f} MB of text; index {index / 1e6:,.0f} MB, {index / size:.1%}")
    for name, each in first.items():
        print(f"  first {name:20}{each.seconds:8.2f} s{each.megabytes:6.0f} MB", flush=True)
    digest = old_hash(log)
    return digest, {
        "turns --since 1d": timed("turns", "--since", "1d"),
        "turns --by month": timed("turns", "--by", "month"),
        "show ID": timed("show", digest[:12]),
        "turns --grep WORD": timed("turns", "--grep", RARE_WORD),
    }


def peer_times(log: Path, digest: str) -> dict[str, dict[str, float]]:
    """They only select records, which is less than sselog does. jq takes as long for any."""
    since = f"{datetime.now(UTC) - timedelta(days=1):%FT%T}"
    files = f"{shlex.quote(str(log.parent))}/*.jsonl*"
    selection = shlex.quote(f'select(.metadata.user_msg_hash == "{digest}")')
    jq = measure(["sh", "-c", f"gzip -dcf {files} | jq -c {selection}"], 1).seconds
    columns = "{event: 'text', t: 'text', line: 'text', metadata: 'struct(user_msg_hash text)'}"
    table = f"read_ndjson('{log.parent}/*.jsonl*', columns = {columns})"
    prompts = f"{table} where event = 'turn.user_message'"
    queries = {
        "turns --since 1d": f"select line from {prompts} and t > '{since}'",
        "turns --by month": f"select t[:7], count(*) from {prompts} group by all",
        "show ID": f"select line from {table} where metadata.user_msg_hash = '{digest}'",
        "turns --grep WORD": f"select line from {table} where line ilike '%{RARE_WORD}%'",
    }
    program = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())"
    return {
        name: {"jq": jq, "DuckDB": measure([sys.executable, "-c", program, query], 1).seconds}
        for name, query in queries.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time questions about a year of logs.")
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = asked.folder or Path(temporary)
        _, smaller = sselog_times(*generated(folder / "tenth", asked.days // 10))
        log, size = generated(folder / "year", asked.days)
        digest, warm = sselog_times(log, size)
        print(f"{'warm':22}{'seconds':>8}{'peak MB':>9}{'times a tenth':>15}")
        for name, each in warm.items():
            growth = each.seconds / smaller[name].seconds
            print(f"{name:22}{each.seconds:8.2f}{each.megabytes:9.0f}{growth:15.2f}", flush=True)
        for name, peers in ({} if asked.no_peers else peer_times(log, digest)).items():
            for peer, seconds in peers.items():
                print(f"{name:22}{peer:8}{seconds:8.1f} s{seconds / warm[name].seconds:8.0f} times")


if __name__ == "__main__":
    main()
