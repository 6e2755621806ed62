"""`rec.stream` records any bytes without a fault, and its short cuts never change the summary."""

import json
import tempfile
from pathlib import Path
from typing import Any

from mutation import Choices, bent_bytes, bent_events, in_chunks, pick
from scripted import encode

from sselog import format
from sselog.protocol.dialects import Interpreter, event_name
from sselog.protocol.dialects.base import DECLINED
from sselog.protocol.sse import Decoder, parse_block
from sselog.recorder import Recorder

_SMALL_EVENTS = 512
_folder = tempfile.TemporaryDirectory()


def check(choices: Choices) -> None:
    raw = bent_bytes(choices, b"".join(encode(bent_events(choices)))) + b"\n\n"
    chunks = in_chunks(choices, raw)
    settings = pick(choices, [{}, {}, {}, {"max_event_bytes": _SMALL_EVENTS}])
    path = Path(_folder.name, "log.jsonl")
    path.unlink(missing_ok=True)
    with Recorder(path, handle_sigterm=False, **settings) as rec:
        assert list(rec.stream(chunks)) == chunks
    assert (rec.stats().errors, rec.stats().dropped) == (0, 0)

    records = [json.loads(line) for line in path.read_bytes().removesuffix(b"\n").split(b"\n")]
    assert all(tuple(record) == format.KEYS for record in records)
    [end] = [record for record in records if record["event"] == format.STREAM_END]
    summary = json.loads(format.data_of(end["line"]))["payload"]
    if settings:  # events and the summary itself are cut, so they cannot be compared
        return
    events = [block for block in map(parse_block, Decoder().feed(raw)) if block.data is not None]
    stored = [each["line"] for each in records if not each["event"].startswith("sselog.")]
    assert stored == [format.line_of(block.data) for block in events]
    if b"error:" in raw:  # a field of that name counts too, although it makes no event
        return
    expected = _plain_summary(events) | {"events": len(events), "bytes": len(raw)}
    differing = {
        key: (summary[key], want) for key, want in expected.items() if summary[key] != want
    }
    assert not differing, differing


def _plain_summary(events: list[Any]) -> dict[str, Any]:
    interpreter = Interpreter()
    for block in events:
        interpreter.feed(event_name(block.name, format.parse_json(block.data)), block.data)
    dialect = interpreter.dialect
    outcome, error = "truncated" if dialect.name else "complete", None
    if dialect.error:
        outcome, error = "error", dialect.error
    elif dialect.ended and dialect.outcome != "complete":
        outcome, error = dialect.outcome, dialect.why
    elif dialect.ended:
        outcome, error = ("refused", DECLINED) if dialect.declined else ("complete", None)
    summary = {"outcome": outcome, "dialect": dialect.name, "model": dialect.model}
    summary |= {"stop_reason": dialect.stop_reason, "usage": interpreter.usage}
    # The log cuts long text and deep values.
    if len(error or "") < 1000:
        summary["error"] = error
    if json.dumps(dialect.raw_usage).count("{") < 50 and not any(dialect.billed_tools.values()):
        summary["raw_usage"] = dialect.raw_usage
    return summary
