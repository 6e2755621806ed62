"""A request comes back as equal JSON, and no damage to its parts makes a command crash or hang."""

import io
import json
import shutil
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import typer
from mutation import Choices, bend_value, bent_request, pick

import sselog
from sselog import format
from sselog.cli import prune, report, request
from sselog.errors import NotStoredError, SselogError
from sselog.protocol.http import RawRequest
from sselog.protocol.left_out import without_body_credentials
from sselog.taps.exchange import Exchange

_folder = tempfile.TemporaryDirectory()
_LOG = Path(_folder.name, "logs", "log.jsonl")
_SIDS = ("erased", "kept", "kept")
# Values that look like the stored forms, or are long enough to be parts, or to be split.
_PADDING = (["is", 1], ["list", {}], ["run", "x" * 60], ["at", 0], ["cut", "x"], "y" * 700)
_CHAINS = ((1, 248), (1, 2000), (2, 12), (2, 24), (10, 7), (10, 40), (5000, 2))  # widths, lengths
_HOLDERS = (format.STREAM_START, format.REQUEST_PARTS)


def check(choices: Choices) -> None:
    shutil.rmtree(_LOG.parent, ignore_errors=True)
    _LOG.parent.mkdir()
    pick(choices, [_check_damage, _check_damage, _check_damage, _check_rebuilding])(choices)


def _record(bodies: list[Any], **settings: Any) -> list[str]:
    """Gives the ids of the streams."""
    with sselog.Recorder(_LOG, handle_sigterm=False, **settings) as rec:
        for sid, body in zip(_SIDS, bodies, strict=True):
            sent = RawRequest("POST", "http://127.0.0.1/v1/messages", [], json.dumps(body).encode())
            with rec.session(sid):
                exchange = Exchange(rec._pipeline, lambda sent=sent: sent)
            exchange.response(200, {"content-type": "text/event-stream"})
            exchange.end("eof")
            rec.flush()
    assert (rec.stats().errors, rec.stats().dropped) == (0, 0)
    return [each.stream for each in sselog.read(_LOG) if each.event == format.STREAM_START]


def _conversation(choices: Choices) -> list[Any]:
    """Each request is an edit of the one before, so that they share parts."""
    body, bodies = {"model": "m", "stream": True, "messages": []} | bent_request(choices), []
    for number in range(len(_SIDS)):
        body = json.loads(json.dumps(body))
        if isinstance(messages := body.get("messages"), list):
            messages += [
                {"role": "user", "content": [{"text": f"{number} {at % 7}", "more": padding}]}
                for padding in [pick(choices, _PADDING)]
                for at in range(pick(choices, [0, 1, 2, 40]))
            ]
        body = json.loads(json.dumps(body))
        for _ in range(choices.ConsumeIntInRange(0, 2)):
            bend_value(choices, body)
        bodies.append(body)
    return bodies


def _check_rebuilding(choices: Choices) -> None:
    settings = pick(choices, [{}, {"requests": "full"}, {"max_event_bytes": 8192}])
    settings = settings | pick(choices, [{}, {"rotate_bytes": 4096}])
    bodies = _conversation(choices)
    sent = list(zip(_record(bodies, **settings), bodies, strict=True))
    for stream, body in sent:
        _assert_rebuilt(stream, body, may_be_cut="max_event_bytes" in settings)
    assert _succeeds(prune.command, log=[str(_LOG)], sid="erased")
    for stream, body in sent[1:]:
        _assert_rebuilt(stream, body, may_be_cut="max_event_bytes" in settings)


def _assert_rebuilt(stream: str, body: Any, *, may_be_cut: bool) -> None:
    text = json.dumps(body)
    try:
        with warnings.catch_warnings(action="error"):
            rebuilt = sselog.request(stream, _LOG)
    except UserWarning as gap:
        assert may_be_cut and "max_event_bytes" in str(gap), gap  # noqa: PT017, PT018
    except NotStoredError as error:
        is_too_deep = "deep" in str(error) and '{"a": ' * 80 in text
        assert is_too_deep or "not a request to a model" in str(error), error  # noqa: PT017
    else:  # as text, because the order of keys counts, and 1 is not true
        expected = without_body_credentials(format.parse_json(text))
        assert json.dumps(rebuilt) == json.dumps(expected)


def _sample() -> tuple[list[str], list[dict[str, Any]]]:
    said = [{"role": "user", "content": f"{number} " * 300} for number in range(12)]
    bodies = [{"model": "m", "stream": True, "messages": said[:count]} for count in (9, 10, 12)]
    streams = _record(bodies, max_event_bytes=8192)
    return streams, [json.loads(line) for line in _LOG.read_bytes().splitlines()]


_STREAMS, _RECORDS = _sample()
assert {each["event"] for each in _RECORDS} >= set(_HOLDERS)


def _check_damage(choices: Choices) -> None:
    records = [dict(each) for each in _RECORDS]
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        record = pick(choices, [each for each in records if each["event"] in _HOLDERS])
        data = json.loads(format.data_of(record["line"]))
        if choices.ConsumeIntInRange(0, 2):
            with suppress(LookupError, TypeError, AttributeError):  # an earlier change took them
                _bend_parts(choices, data["payload"].get("request", data["payload"])["parts"])
        else:
            bend_value(choices, data)
        record["line"] = format.line_of(json.dumps(data))
    _LOG.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in records))
    stream, log = _STREAMS[-1], [str(_LOG)]
    _succeeds(request.command, stream, log=log)
    _succeeds(request.command, stream, diff=True, as_json=choices.ConsumeBool(), log=log)
    assert _succeeds(report.command, log=log, output=str(_LOG.with_name("report.html")))
    assert _succeeds(prune.command, log=[str(_LOG)], sid="erased")
    assert {each.sid for each in sselog.read(_LOG)} - {format.REQUEST_PARTS} == {"kept"}


def _bend_parts(choices: Choices, parts: dict[str, Any]) -> None:
    name, other = (pick(choices, list(parts)) for _ in range(2))
    kind = pick(choices, ["list", "run", "object"])

    def naming(target: str, times: int) -> Any:
        return (
            dict.fromkeys(range(times), target) if kind == "object" else [kind, *[target] * times]
        )

    match choices.ConsumeIntInRange(0, 4):
        case 0:
            del parts[name]
        case 1:  # a cycle, if the other leads back
            parts[name] = pick(choices, [other, naming(other, 1), naming(name, 2)])
        case 2:  # a few bytes that describe very many
            times, levels = pick(choices, _CHAINS)
            chain = [name, *(f"{name}{level}" for level in range(levels))]
            parts |= {each: naming(f"{name}{at}", times) for at, each in enumerate(chain[:-1])}
            parts[chain[-1]] = pick(choices, [["is", 0], ["is", [[]] * 999], ["run"], other])
        case 3:
            deep = json.loads("[" * (depth := pick(choices, [240, 250, 300])) + "]" * depth)
            kind = pick(choices, [kind, "is", "at", "cut"])
            parts[name] = [kind, pick(choices, [0, -1, 2**63, None, "content", other, deep])]
        case _:
            bend_value(choices, parts)


def _succeeds(command: Callable[..., None], *arguments: Any, **options: Any) -> bool:
    """False if it ends with a message of its own. Any other exception would be a traceback."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(output), redirect_stderr(output), suppress(SselogError, typer.Exit):
        command(*arguments, **options)
        return True
    return False
