from typing import Annotated

import orjson
import typer

from sselog.cli._options import LogInput
from sselog.cli.render.requests import print_difference
from sselog.cli.render.terminal import Screen, note
from sselog.errors import SettingError
from sselog.read.requests.diff import compare
from sselog.read.requests.find import find_call
from sselog.read.requests.histories import Histories
from sselog.read.requests.rebuild import rebuild


def command(
    wanted: Annotated[
        str,
        typer.Argument(metavar="ID", help="A stream's id, a turn's hash, or a label of tail's."),
    ],
    other: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="After --diff: the call to compare it with."),
    ] = None,
    diff: Annotated[
        bool,
        typer.Option("--diff", help="Show what changed since the conversation's previous call."),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
    log: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A file, folder, glob or - for stdin. Repeats."),
    ] = None,
) -> None:
    """What one call sent, as JSON. It exits with 1 if a part is gone or was cut.

    The provider's request id and rate limits go to stderr. A turn's hash
    alone means its first main call. The JSON equals what was sent after
    masking, except that integers beyond 64 bits are rounded, NaN becomes
    null, and a lone surrogate becomes U+FFFD.

    A body of over 32 MiB, or nested over 90 levels deep, is not kept. Parts
    that add up to over 1 GiB, or that repeat over 250,000 values, are
    refused.

    --diff reads the tools, the system prompt and then the messages. The order
    of keys counts, but a cache_control mark does not. A call with a
    previous_response_id is compared with the call that got that response.
    """
    if other is not None and not diff:
        raise SettingError("give one id, or compare two with `sselog request ID --diff ID`")
    screen = Screen()
    with LogInput(log, {}).open() as (logs, _):
        call = find_call(logs, wanted)
        rebuilt = rebuild(logs, call)
        gaps = rebuilt.gaps
        if diff:
            histories = Histories(logs, call)
            earlier = histories.previous_call() if other is None else find_call(logs, other)
            before = rebuild(logs, earlier)
            gaps = gaps + [f"in {earlier.name}, {gap}" for gap in before.gaps]
            held = histories.held_for(earlier), histories.held_for(call)
            difference = compare(before.body, rebuilt.body, held=held)
            if as_json:
                names = {"stream": call.start.stream, "previous": earlier.start.stream}
                screen.print_json([names | difference.as_dict()])
            else:
                print_difference(screen, earlier, call, difference)
        else:
            indent = None if as_json else orjson.OPT_INDENT_2
            screen.print_stored([orjson.dumps(rebuilt.body, option=indent)])
        headers = [f"{name}: {value}" for name, value in call.headers.items()]
        for each in (*headers, *rebuilt.notes, *gaps):
            note(each)
    if gaps:
        raise typer.Exit(1)
