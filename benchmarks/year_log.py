"""Writes a year of a small team's log: about 20,000 sessions and 100,000 turns, ending today.

    python benchmarks/year_log.py FOLDER [--days 365]

One generated day is repeated with other dates and ids. Each week is a gzipped file of about the
size at which the sink rotates, and the last days are the active file.
"""

import argparse
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from pydoc_data.topics import topics

import orjson
from sample_log import sample_records
from xopen import xopen

from sselog import format as fmt

TURNS_A_DAY = 274
DAYS_A_FILE = 7
RARE_WORD = "quokka"  # in one prompt of every tenth day
ENGLISH = re.findall(r"[A-Za-z']+", " ".join(topics.values()))

_START_OF_AN_ID = re.compile(rb'(chat-c|"run":"r|"stream":"s|"continues\\":\\"s|_hash":")\w{4}')


def one_day(start: datetime) -> bytes:
    lines, turns = [], 0
    for record in sample_records(start=start, words=ENGLISH, most_turns=9):
        turns += record["event"] == fmt.USER_MESSAGE
        if turns > TURNS_A_DAY:
            break
        lines.append(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    return b"".join(lines)


def write_year(log: Path, days: int) -> int:
    """Return the size of its text."""
    start = (datetime.now(UTC) - timedelta(hours=1)).replace(minute=0, second=0)
    template, size = _START_OF_AN_ID.sub(rb"\1@DAY", one_day(start)), 0
    for first in range(0, days, DAYS_A_FILE):
        week = range(first, min(days, first + DAYS_A_FILE))
        dates = [start - timedelta(days=days - 1 - number) for number in week]
        is_active = week.stop == days
        ended = dates[-1] + timedelta(hours=1)
        archive = log.with_suffix(f".{ended:%Y%m%dT%H%M%S.%f}Z.jsonl.gz")
        with xopen(log if is_active else archive, "wb", threads=0) as file:
            for number, date in zip(week, dates, strict=True):
                text = template.replace(b"@DAY", b"%04d" % number)
                text = text.replace(f"{start:%F}T".encode(), f"{date:%F}T".encode())
                if number % 10 == 0:
                    prompt = b'"payload\\":{\\"message\\":\\"'
                    text = text.replace(prompt, prompt + RARE_WORD.encode() + b" ", 1)
                size += file.write(text)
    return size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a year of log.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=365)
    asked = parser.parse_args()
    asked.folder.mkdir(exist_ok=True)
    print(write_year(asked.folder / "sse_lines.jsonl", asked.days))
