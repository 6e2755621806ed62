"""A transcript's steps, as the page has them."""

import re
from contextlib import suppress
from typing import Any

from sselog.format import parse_json
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.cost import Cost
from sselog.read.turns.branches import Branch
from sselog.read.turns.model import ratio
from sselog.read.turns.transcript import Step, ToolCall
from sselog.units import counted
from sselog.web.markup import edit_in, lines_of_patch, markdown_tree
from sselog.web.texts import ends, fields, known, label, script_json

# A JSON text, up to its last whole character if it has no end; or a bracket or comma.
_TEXT_OR_SIGN = re.compile(r'"[^"\\]*(?:\\(?:u\w{4}|[^u])[^"\\]*)*("?)|[][{},]')
_CLOSERS = {"{": "}", "[": "]"}


def steps_json(given: list[Step], unread: int, characters: int, room: int) -> tuple[str, bool]:
    """Return the steps as JSON of about `room` bytes at most, and whether nothing was left out.

    The last step holds the answer, so it always stays.
    """
    steps = [_step(step, characters) for step in given]
    texts = list(map(script_json, steps))
    room, kept = room - sum(len(text.encode()) for text in texts[-1:]), 0
    for text in texts[:-1]:
        room -= len(text.encode())
        if room < 0:
            break
        kept += 1
    if skipped := len(texts[kept:-1]):
        texts[kept:-1] = [_gap(f"{counted(skipped, 'step')} left out")]
    if unread:
        texts.append(_gap(f"The last {counted(unread, 'record')} left out"))
    return f"[{','.join(texts)}]", not (skipped or unread or any(map(_is_cut, steps)))


def cost_figures(cost: Cost) -> Json:
    return {
        "cost": cost.dollars,  # of the calls that have one
        "source": cost.source,
        "unpriced": {why: cost.unpriced.count(why) for why in sorted({*cost.unpriced})} or None,
    }


def _gap(text: str) -> str:
    return script_json({"kind": "gap", "text": text})


def _is_cut(step: Json) -> bool:
    texts = [step.get("text"), step.get("result"), *(text for _, text in step.get("fields", ()))]
    return any(isinstance(text, list) for text in texts)


def _step(step: Step, most: int) -> Json:
    shown: Json = {"kind": step.kind}
    if step.retried:
        shown["retried"] = True
    if step.branch:
        shown["depth"] = step.branch.depth
        if step.kind in ("agent", "side"):
            shown["figures"] = _figures(step.branch)
    if step.call:
        return shown | _tool_call(step.call, most)

    shown["text"] = ends(step.text, most)
    is_a_whole_answer = step.kind == "text" and len(step.text) <= most
    if is_a_whole_answer and (tree := markdown_tree(step.text)):
        shown["markdown"] = tree
    return shown


def _tool_call(call: ToolCall, most: int) -> Json:
    shown: Json = {"hasFailed": True} if call.is_error else {}
    result = None if call.result is None else ends(call.result, most)
    return shown | {"name": label(call.name), "result": result} | _arguments(call, most)


def _arguments(call: ToolCall, most: int) -> Json:
    raw, value, rest = call.arguments_raw, call.arguments, ""
    shown: Json = {}
    if value is None and raw.startswith("{"):
        shown["cutOff"] = True
        value, rest = _whole_part(raw)
    if len(raw) <= most and (edit := edit_in(value)):
        shown["edit"], value = edit
        if not value:
            return shown
    elif len(raw) <= most and (patch := lines_of_patch(raw)):
        return shown | {"edit": patch}
    if value and isinstance(value, dict):
        with suppress(TypeError):  # nested too deeply to be written
            return shown | {"fields": fields(value, most) + [("…", ends(rest, most))] * bool(rest)}
    return shown | {"text": ends(raw, most)}


def _whole_part(raw: str) -> tuple[Any, str]:
    """Return the value in JSON that was cut off, and the end that could not be part of it."""
    closers: list[str] = []
    settled, end, quote = 0, len(raw), ""  # all before `settled` is whole
    for token in _TEXT_OR_SIGN.finditer(raw):
        if token[1] == "":
            end, quote = token.end(), '"'
            break
        if token[1] is None:
            settled = token.start() if token[0] == "," else token.end()
            if token[0] in _CLOSERS:
                closers.append(_CLOSERS[token[0]])
            elif token[0] != ",":
                del closers[-1:]
    closing = "".join(reversed(closers))
    value = parse_json(raw[:end] + quote + closing)
    if value is not None:
        return value, raw[end:]
    return parse_json(raw[:settled] + closing), raw[settled:].lstrip(", ")


def _figures(branch: Branch) -> Json:
    own = branch.as_dict()
    figures = {key: own[key] for key in ("model", "outcome", "calls")} | {
        "took": own["duration_ms"],
        "input": own["input_tokens"],
        "output": own["output_tokens"],
        "cached": ratio(own["cache_read_tokens"], own["input_tokens"]),
    }
    return known(figures | cost_figures(branch.cost))
