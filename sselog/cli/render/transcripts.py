"""Transcripts for a terminal, and as Markdown."""

import re

from sselog.cli.render import figures
from sselog.cli.render.flow import Flow
from sselog.cli.render.terminal import Screen, one_line, safe
from sselog.read.turns.model import Turn
from sselog.read.turns.transcript import Step, ToolCall, Transcript
from sselog.units import counted

BY_PROVIDER = " (run by the provider)"
# For each kind of step: what starts its lines, and its style.
_LOOKS = {
    "prompt": ("> ", "bold"),
    "reasoning": ("~ ", "dim italic"),
    "text": ("", ""),
    "refusal": ("! ", "yellow"),
    "choice": ("", "dim"),
    "failure": ("✗ ", "red"),
    "note": ("? ", "yellow"),
}
_TITLES = {"text": "Answer", "choice": "Further answer"}
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")
_TAG_OR_CODE = re.compile(r"(`[^`]*`)|(\\?)<(?=[A-Za-z/!?])")


def print_plain(screen: Screen, transcripts: list[Transcript]) -> None:
    for number, transcript in enumerate(transcripts):
        turn = transcript.turn
        screen.write("\n" * bool(number))
        Flow(screen, "", 0).add_items(_heading(turn), "cyan")
        for step in transcript.steps:
            screen.print()
            if step.call:
                call = f"{step.call.name} {_arguments(step.call)}{_runner(step)}"
                _print_block(screen, "→ ", call, "magenta")
                if step.call.result is not None:
                    _print_block(screen, "← ", step.call.result, "dim")
            else:
                lead, style = _LOOKS[step.kind]
                _print_block(screen, lead, _text(step), "dim" if step.retried else style)
        screen.print()
        Flow(screen, "", 0).add_items(_closing(transcript), figures.outcome_style(turn.outcome))


def print_markdown(screen: Screen, transcripts: list[Transcript]) -> None:
    blocks = []
    for transcript in transcripts:
        time, *ids = _heading(transcript.turn)
        blocks += [f"## {time}", " · ".join(map(_code, ids))]
        for step in transcript.steps:
            if step.call:
                title = f"**Tool call** {_code(step.call.name)}{_runner(step)}"
                blocks += [title, _fenced(_arguments(step.call))]
                if step.call.result is not None:
                    blocks += ["**Result**", _fenced(step.call.result)]
            else:
                text = _contained(step.text)
                title = _TITLES.get(step.kind, step.kind.capitalize())
                quoted = text if step.kind == "text" else re.sub(r"(?m)^", "> ", text)
                blocks += [f"**{title}**" + " (retried)" * step.retried, quoted]
        blocks.append(_contained(" · ".join(_closing(transcript))))
    screen.print("\n\n".join(blocks))


def _heading(turn: Turn) -> list[str]:
    ids = [f"session {turn.sid}", f"turn {turn.turn_id}", (turn.user_msg_hash or "")[:12]]
    return [figures.local_time(turn.time), *filter(None, map(one_line, ids))]


def _closing(transcript: Transcript) -> list[str]:
    turn = transcript.turn
    told = any(step.kind == "failure" for step in transcript.steps)
    items = [turn.outcome, "" if told else turn.error or ""]
    items += figures.closing_figures(turn, (turn.input_tokens, turn.output_tokens))
    items += [f"retried {turn.retries}×"] * bool(turn.retries)
    items += [f"{counted(turn.dropped, 'record')} dropped"] * bool(turn.dropped)
    return [one_line(item) for item in items if item]


def _text(step: Step) -> str:
    return step.text + " (retried)" * (step.retried and step.kind == "failure")


def _runner(step: Step) -> str:
    return BY_PROVIDER if step.kind == "provider_call" else ""


def _arguments(call: ToolCall) -> str:
    is_cut_off = call.arguments is None and call.arguments_raw.startswith("{")
    return (call.arguments_raw or "{}") + " (cut off)" * is_cut_off


def _print_block(screen: Screen, lead: str, text: str, style: str) -> None:
    following = lead if lead in ("> ", "~ ") else " " * len(lead)
    flow = Flow(screen, screen.paint(following, style), len(lead), screen.paint(lead, style))
    flow.add(safe(text).strip("\n") or " ", style)
    flow.end_line()


def _code(text: str) -> str:
    return f"`{one_line(text).replace('`', chr(39))}`"


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{safe(text).rstrip()}\n{fence}"


def _contained(text: str) -> str:
    """Logged Markdown, with its HTML made text and its last code block closed."""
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
