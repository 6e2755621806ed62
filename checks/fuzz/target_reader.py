"""No damage to a log makes a reader raise, or lose a line that is still whole."""

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import scripted
from mutation import Choices, bend_value, bent_bytes, pick

from sselog import format
from sselog.read import api
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.select import select_turns, transcripts
from sselog.read.verify import Verifier
from sselog.recorder import Recorder

_folder = tempfile.TemporaryDirectory()
_ODD_TIMES = ("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999Z", "0001-01-01", "2026-13-01")


def _sample_log(write: Any, envelope: str) -> list[bytes]:
    path = Path(_folder.name, f"{write.__name__}-{envelope}.jsonl")
    with Recorder(path, envelope=envelope, handle_sigterm=False) as rec:
        session = rec.session("chat")
        session.user_message("Which tests fail?")
        list(session.stream(scripted.encode(write(scripted.Reply(call=("run", {"a": 1})), "m"))))
        session.emit("turn.exec.end", call_id="call_1", stdout="none", exit_code=0)
        session.user_message("Thanks")
        session.emit("turn.response.delta", delta="Welcome")
        session.emit("turn.token_count", info={"total_token_usage": {"input_tokens": 5}})
        session.emit(format.TURN_COMPLETED)
    return path.read_bytes().removesuffix(b"\n").split(b"\n")


_LOGS = [
    _sample_log(write, envelope)
    for write in (scripted.chat, scripted.responses, scripted.messages, scripted.gemini)
    for envelope in ("sselog", "codex")
]


def check(choices: Choices) -> None:
    sample = pick(choices, _LOGS)
    lines = list(sample)
    for _ in range(choices.ConsumeIntInRange(0, 6)):
        at = choices.ConsumeIntInRange(0, len(lines) - 1)
        match choices.ConsumeIntInRange(0, 7):
            case 0:
                del lines[at]
            case 1:
                lines.insert(at, pick(choices, pick(choices, _LOGS)))
            case 2:
                lines[at] = bent_bytes(choices, lines[at])
            case _:
                lines[at] = _bent_record(choices, lines[at])
    path = Path(_folder.name, "damaged.jsonl")
    path.write_bytes(b"\n".join(lines) + b"\n")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        records, turns = list(api.read(path)), api.turns(path)
    assert len(records) >= sum(line in sample for line in lines)
    assert all(turn.duration_ms >= 0 for turn in turns)
    with Logs(path) as logs:
        findings = list(Verifier(logs, Filters()).findings())
    assert lines != sample or not findings
    with Logs(path) as logs:
        for transcript in transcripts(logs, select_turns(logs, Filters())):
            transcript.joined("text")


def _bent_record(choices: Choices, line: bytes) -> bytes:
    record = format.parse_json(line)
    if not isinstance(record, dict):
        return line
    match choices.ConsumeIntInRange(0, 5):
        case 0:
            record["t"] = pick(choices, _ODD_TIMES)
        case 1 | 2 | 3 if isinstance(record.get("line"), str):
            data = format.parse_json(format.data_of(record["line"]))
            bend_value(choices, data)
            record["line"] = format.line_of(json.dumps(data))
        case _:
            bend_value(choices, record)
    return json.dumps(record, separators=(",", ":")).encode()
