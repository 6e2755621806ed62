from functools import partial
from typing import Annotated

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs, select_named
from sselog.cli.render.terminal import Screen
from sselog.cli.render.transcripts import print_markdown, print_plain
from sselog.errors import SettingError, SselogError, UnknownIdError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.reading import read_turns
from sselog.read.index.select import in_order, last_turn, select_turns
from sselog.read.turns.model import Turn, stream_ids
from sselog.read.turns.phases import TimedTranscriptBuilder


@reads_logs
def command(
    source: LogInput,
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]",
            help="A hash, session, turn_ref, SESSION__turn_N or SESSION#N. Default: the last turn.",
        ),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    served: Annotated[
        bool, typer.Option("--served", help="Show what your server sent to the user.")
    ] = False,
    context: Annotated[
        bool,
        typer.Option(
            "--context", help="Draw what filled the last call's window, or a given call's."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """The transcript of a turn or a session: prompt, reasoning, answer and tool calls.

    In the last line, "waiting" runs from each request to its first token,
    "tools" includes sub-agents, and "other" includes side calls.

    --json adds the transcript to the keys of `turns --json`, without attempts
    that were retried. Its `instructions` are what the user typed while the
    agent worked, its `side_calls` are the side work, and its `notes` say what
    sselog could not interpret.
    """
    if markdown and as_json:
        raise SettingError("give either --markdown or --json")
    if context and (markdown or served):
        raise SettingError("--context does not go with --markdown or --served")
    screen = Screen()
    with source.open() as (logs, filters):
        if context:
            _show_context(screen, logs, filters, wanted, as_json=as_json)
            return
        turns = _select(logs, filters, wanted)
        new_reader = partial(TimedTranscriptBuilder, served=served)
        found = in_order(turns, read_turns(logs, turns, new_reader))
        if not found:
            raise SselogError(_no_turn(filters, wanted))
        if as_json:
            screen.print_json(transcript.as_dict() for transcript in found)
        else:
            (print_markdown if markdown else print_plain)(screen, found)


def _show_context(
    screen: Screen, logs: Logs, filters: Filters, wanted: str | None, *, as_json: bool
) -> None:
    from sselog.cli.render.context import print_context
    from sselog.findings.context import context_of
    from sselog.read.requests.find import find_call

    stream = None
    try:
        turns = _select(logs, filters, wanted)
    except UnknownIdError:
        start = find_call(logs, wanted or "").start
        stream, of_session = start.stream, select_turns(logs, filters, [start.sid])
        turns = [turn for turn in of_session if stream in stream_ids(turn)]
    if not turns:
        raise SselogError(_no_turn(filters, wanted))
    with_calls = [turn for turn in turns if any(stream.url for stream in turn.streams)]
    context = context_of(logs, (with_calls or turns)[-1], stream)
    if as_json:
        screen.print_json([context.as_dict()])
    else:
        print_context(screen, context)


def _select(logs: Logs, filters: Filters, wanted: str | None) -> list[Turn]:
    if wanted is not None:
        return select_named(logs, filters, wanted)
    return last_turn(logs) if filters == Filters() else select_turns(logs, filters)


def _no_turn(filters: Filters, wanted: str | None) -> str:
    if wanted is not None:
        return f"no turn matches {wanted}"
    return "the log has no turns" if filters == Filters() else "no turn matches"
