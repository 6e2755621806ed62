"""Times the tables as whole processes, beside `pandas.read_json(lines=True)`.

    python benchmarks/tables.py [--records 1000000] [--repeat 3] [--log FILE]

Each figure is the best of several runs (`read_json` runs once) on a file in the page cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from read import SSELOG, Measure, measure

# Each fails unless it has got a row for every line.
LOAD = "import sys, {0}; rows = len({0}.{1}); assert rows == int(sys.argv[2]); print(rows)"
PLAIN = "pandas.read_json"
SPACE = "select event, count(*), sum(strlen(data)) from events group by event"
LATENCY = "select model, median(first_token_ms) from streams group by model"


def measurements(log: Path, folder: Path, repeat: int) -> dict[str, Measure]:
    with open(log, "rb") as file:
        lines = sum(1 for _ in file)

    def load(module: str, call: str, times: int) -> Measure:
        source = LOAD.format(module, call)
        return measure([sys.executable, "-c", source, str(log), str(lines)], times)

    def export(number: int) -> Measure:
        return measure([*SSELOG, "export", str(folder / str(number)), "--log", str(log)], 1)

    return {
        PLAIN: load("pandas", "read_json(sys.argv[1], lines=True)", 1),
        "sselog.to_pandas": load("sselog", "to_pandas(sys.argv[1])", repeat),
        "sselog.to_arrow": load("sselog", "to_arrow(sys.argv[1])", repeat),
        "sselog sql, on events": measure([*SSELOG, "sql", SPACE, "--log", str(log)], repeat),
        "sselog sql, on streams": measure([*SSELOG, "sql", LATENCY, "--log", str(log)], repeat),
        "sselog export": min(map(export, range(repeat))),
        "sselog export, again": min(map(export, range(repeat))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the tables beside pandas.read_json.")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--log", type=Path, help="an undamaged log in place of a generated one")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = asked.log or folder / "sse_lines.jsonl"
        if not asked.log:
            generator = Path(__file__).with_name("sample_log.py")
            subprocess.run([sys.executable, generator, log, str(asked.records)], check=True)
        measured = measurements(log, folder, asked.repeat)
        exported = sum(path.stat().st_size for path in (folder / "0").rglob("*.parquet"))
        size = log.stat().st_size
    print(f"{size / 1e6:,.0f} MB, as Parquet {exported / 1e6:,.1f} MB, {os.cpu_count()} cores")
    print(f"{'':24}{'seconds':>8}{'times faster':>14}{'peak MB':>9}{'of its memory':>15}")
    plain = measured[PLAIN]
    for title, each in measured.items():
        faster, share = plain.seconds / each.seconds, each.megabytes / plain.megabytes
        print(f"{title:24}{each.seconds:8.2f}{faster:14.1f}{each.megabytes:9.0f}{share:15.0%}")


if __name__ == "__main__":
    main()
