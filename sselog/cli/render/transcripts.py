"""Transcripts for a terminal, and as Markdown."""

import re

from sselog.cli.render import figures
from sselog.cli.render.flow import Flow
from sselog.cli.render.terminal import Screen, one_line, safe
from sselog.read.turns.branches import Branch
from sselog.read.turns.endings import failure_of
from sselog.read.turns.model import COMPLETE, Feedback, Turn, cost_in, number_of
from sselog.read.turns.transcript import Step, ToolCall, Transcript
from sselog.units import counted

BY_PROVIDER = " (run by the provider)"
# For each kind of step: what starts its lines, and its style.
_LOOKS = {
    "prompt": ("> ", "bold"),
    "instruction": ("> ", "bold"),
    "reasoning": ("~ ", "dim italic"),
    "text": ("", ""),
    "refusal": ("! ", "yellow"),
    "choice": ("", "dim"),
    "failure": ("✗ ", "red"),
    "note": ("? ", "yellow"),
}
RAIL = "│ "
_SIDE_TEXT = 200
_TOKENS = (("input_tokens", "in"), ("output_tokens", "out"))
_TITLES = {"text": "Answer", "choice": "Further answer"}
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
_TAG_OR_CODE = re.compile(r"(`[^`]*`)|(\\?)<(?=[A-Za-z/!?])")


def print_plain(screen: Screen, transcripts: list[Transcript]) -> None:
    for number, transcript in enumerate(transcripts):
        turn = transcript.turn
        screen.write("\n" * bool(number))
        Flow(screen, "", 0).add_items(_heading(turn), "cyan")
        for step in transcript.steps:
            _print_step(screen, step)
        screen.print()
        Flow(screen, "", 0).add_items(_closing(transcript), figures.outcome_style(turn.outcome))
        if times := _times(transcript):
            Flow(screen, "", 0).add_items(times, "dim")
        for feedback in turn.feedback:
            Flow(screen, "", 0).add_items(_about_feedback(feedback), "magenta")


def _print_step(screen: Screen, step: Step) -> None:
    rails = RAIL * (step.branch.depth if step.branch else 0)
    if step.branch and step.kind in ("agent", "side"):
        outer = rails.removesuffix(RAIL)
        screen.print(screen.paint(outer.rstrip(), "dim"))
        margin, first = (screen.paint(each, "dim") for each in (rails, outer + "┌ "))
        Flow(screen, margin, len(rails), first).add_items(_about(step.branch), "cyan")
        if step.kind == "side" and step.text:
            _print_block(screen, rails, "", one_line(step.text, _SIDE_TEXT), "dim")
        return
    if not rails:
        screen.print()
    if step.call:
        call = f"{step.call.name} {_arguments(step.call)}{_runner(step)}"
        _print_block(screen, rails, "→ ", call, "cyan")
        if step.call.result is not None:
            lead, style = ("✗ ", "red") if step.call.is_error else ("← ", "dim")
            _print_block(screen, rails, lead, step.call.result, style)
    else:
        lead, style = _LOOKS[step.kind]
        _print_block(screen, rails, lead, _text(step), "dim" if step.retried else style)


def print_markdown(screen: Screen, transcripts: list[Transcript]) -> None:
    """Print transcripts as Markdown, where each level of sub-agents is a deeper quotation."""
    blocks: list[tuple[int, int, str]] = []  # each with its depth, and that of the line above it
    for transcript in transcripts:
        time, *ids = _heading(transcript.turn)
        blocks += [(0, 0, f"## {time}"), (0, 0, " · ".join(map(_code, ids)))]
        for step in transcript.steps:
            depth = step.branch.depth if step.branch else 0
            first, *rest = _markdown_of(step)
            blocks.append((depth, depth - (step.kind in ("agent", "side")), first))
            blocks += [(depth, depth, block) for block in rest]
        feedback = map(_about_feedback, transcript.turn.feedback)
        closing = filter(None, (_closing(transcript), _times(transcript), *feedback))
        blocks += [(0, 0, _contained(" · ".join(items))) for items in closing]
    for number, (depth, above, block) in enumerate(blocks):
        if number:
            screen.print(("> " * above).rstrip())
        screen.print(re.sub(r"(?m)^", "> " * depth, block))


def _markdown_of(step: Step) -> list[str]:
    if step.branch and step.kind in ("agent", "side"):
        name = step.branch.name
        title = "**Side call**" if name is None else f"**Agent** {_code(name)}"
        blocks = [" · ".join([title, *map(_contained, _about(step.branch)[1:])])]
        if name is None and step.text:
            blocks.append(_contained(one_line(step.text, _SIDE_TEXT)))
        return blocks
    if step.call:
        title = f"**Tool call** {_code(step.call.name)}{_runner(step)}"
        heading = "**Result** (failed)" if step.call.is_error else "**Result**"
        result = [] if step.call.result is None else [heading, _fenced(step.call.result)]
        return [title, _fenced(_arguments(step.call)), *result]
    text = _contained(step.text)
    title = _TITLES.get(step.kind, step.kind.capitalize())
    quoted = text if step.kind == "text" else re.sub(r"(?m)^", "> ", text)
    return [f"**{title}**" + " (retried)" * step.retried, quoted]


def _heading(turn: Turn) -> list[str]:
    ids = [f"session {turn.sid}", f"turn {number_of(turn)}", (turn.user_msg_hash or "")[:12]]
    if turn.placed_by == "guess":
        ids.append("sselog guessed which calls belong to this turn")
    return [figures.local_time(turn.time), *filter(None, map(one_line, ids))]


def _closing(transcript: Transcript) -> list[str]:
    """Return the items of a turn's last line: its outcome, its figures and what failed."""
    turn = transcript.turn
    shows_a_failure = any(step.kind == "failure" for step in transcript.steps)
    items = [turn.outcome, "" if shows_a_failure else turn.error or ""]
    items += figures.closing_figures(turn, (turn.input_tokens, turn.output_tokens))
    cost = cost_in(turn)  # Calls without usage have been mentioned.
    items += figures.cost_figures(cost) if cost.lacks_a_price else [figures.dollars(turn.cost)]
    if turn.failed_calls > (turn.outcome != COMPLETE):
        items.append(counted(turn.failed_calls, "failed call"))
    if turn.failed_tools:
        items.append(counted(turn.failed_tools, "failed tool"))
    if turn.failed_agents:
        items.append(counted(turn.failed_agents, "failed sub-agent"))
    if turn.retries:
        items.append(f"retried {turn.retries}×")
    if turn.dropped:
        items.append(f"{counted(turn.dropped, 'record')} dropped")
    return [one_line(item) for item in items if item]


def _about_feedback(feedback: Feedback) -> list[str]:
    score = "" if feedback.score is None else f"score {feedback.score:g}"
    return [one_line(item, 1000) for item in ("feedback", score, feedback.comment) if item]


def _times(transcript: Transcript) -> list[str]:
    split = (transcript.time_ms or {}).items()
    items = [f"{use} {figures.duration(ms)}" for use, ms in split if ms]
    if len(items) < 2:
        return []
    wait = figures.duration(transcript.turn.wait_ms)
    if wait:
        items.append(f"answer began after {wait}")
    return [f"time: {items[0]}", *items[1:]]


def _about(branch: Branch) -> list[str]:
    """Return the items of the heading of a sub-agent or a side call."""
    own = branch.as_dict()
    items = [
        f"agent {branch.name}" if branch.name else f"side call {branch.side_name or ''}".strip(),
        own["model"] or "",
        failure_of(own["outcome"], own["error"]) * (own["outcome"] != COMPLETE),
        counted(own["calls"], "call") * (own["calls"] > 1),
        f"took {figures.duration(own['duration_ms'])}",
        *(f"{figures.count(own[key])} {word}" for key, word in _TOKENS if own[key] is not None),
        *figures.cost_figures(branch.cost),
    ]
    return [one_line(item, 1000) for item in items if item]


def _text(step: Step) -> str:
    return step.text + " (retried)" * (step.retried and step.kind == "failure")


def _runner(step: Step) -> str:
    return BY_PROVIDER if step.kind == "provider_call" else ""


def _arguments(call: ToolCall) -> str:
    is_cut_off = call.arguments is None and call.arguments_raw.startswith("{")
    return (call.arguments_raw or "{}") + " (cut off)" * is_cut_off


def _print_block(screen: Screen, rails: str, lead: str, text: str, style: str) -> None:
    following = lead if lead in ("> ", "~ ") else " " * len(lead)
    margin, first = (screen.paint(rails, "dim") + screen.paint(e, style) for e in (following, lead))
    flow = Flow(screen, margin, len(rails + lead), first)
    flow.add(safe(text).strip("\n") or " ", style)
    flow.end_line()


def _code(text: str) -> str:
    return f"`{one_line(text).replace('`', chr(39))}`"


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{safe(text).rstrip()}\n{fence}"


def _contained(text: str) -> str:
    """Return logged Markdown with its HTML made text and its last code block closed."""
    lines, fence = [], ""
    for line in safe(text).strip("\n").split("\n"):
        mark = _FENCE.fullmatch(line)
        if fence:
            fence = "" if mark and mark[1].startswith(fence) and not mark[2].strip() else fence
        elif mark and "`" not in mark[2]:
            fence = mark[1]
        else:
            line = _TAG_OR_CODE.sub(lambda found: found[1] or found[2] * 2 + "&lt;", line)
        lines.append(line)
    return "\n".join(lines + [fence] * bool(fence))
