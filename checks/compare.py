"""Holds a log to what the program that wrote it saw."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import sselog

SSELOG = [sys.executable, "-m", "sselog"]


def differences(log: Path, expected: list[dict[str, Any]], sid: str | None = None) -> list[str]:
    """Between the log and these turns, whose keys are those of `sselog show --json`."""
    turns = sselog.turns(log, sid=sid)
    found = []
    for reader, rows in (("turns", [turn.as_dict() for turn in turns]), ("show", shown(log, sid))):
        if len(rows) != len(expected):
            prompts = [row["prompt"] for row in rows]
            found.append(f"{reader} has {len(rows)} turns, not {len(expected)}: {prompts}")
            continue
        for number, (row, wanted) in enumerate(zip(rows, expected, strict=True), 1):
            keys = [key for key in wanted if reader == "show" or key in row]
            found += [
                f"{reader}, turn {number}: {key} is {_value(row, key)!r}, not {wanted[key]!r}"
                for key in keys
                if _value(row, key) != wanted[key]
            ]
    return found + faults_in(log)


def shown(log: Path, sid: str | None = None) -> list[dict[str, Any]]:
    """Return the turns as `sselog show --json` has them."""
    return [
        json.loads(line)
        for each in dict.fromkeys(turn.sid for turn in sselog.turns(log, sid=sid))
        for line in _command("show", "--json", "--log", log, each).stdout.split(b"\n")
        if line
    ]


def faults_in(log: Path) -> list[str]:
    """Return what `sselog verify` has against the log."""
    verified = _command("verify", "--log", log)
    said = (verified.stdout + verified.stderr).decode()
    return [f"verify: {said}"] if verified.returncode else []


def report(name: str, problems: list[str]) -> bool:
    """Prints the verdict on one case. True if it passed."""
    print(f"{'FAILED' if problems else 'ok':6} {name}", *problems, sep="\n         ", flush=True)
    return not problems


def _value(row: dict[str, Any], key: str) -> Any:
    if key == "tool_calls":
        return [[call["name"], call["arguments"], call["result"]] for call in row[key]]
    return row[key]


def _command(*arguments: object) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([*SSELOG, *map(str, arguments)], capture_output=True)
