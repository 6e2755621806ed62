import signal
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from sselog.cli._options import LogInput, reads_logs
from sselog.cli.render.terminal import PROGRESS, note
from sselog.errors import MissingExtraError, SettingError, SselogError
from sselog.otel.feed import Feed
from sselog.read.files.scan import Logs
from sselog.units import counted, parse_duration

if TYPE_CHECKING:
    from sselog.otel.receiver import Receiver


@reads_logs
def command(
    source: LogInput,
    follow: Annotated[
        bool, typer.Option("-f", "--follow", help="Go on sending turns as they end.")
    ] = False,
    content: Annotated[
        bool, typer.Option("--content", help="Also send prompts, answers, tools' text and errors.")
    ] = False,
    settle: Annotated[
        str,
        typer.Option(metavar="TIME", help="Send a turn with no ending once it is quiet this long."),
    ] = "10m",
) -> None:
    """Send turns as OpenTelemetry traces, to where the OTEL_* variables say.

    A turn is sent once its session has ended, or after 10 seconds of quiet if
    it has an answer or was aborted. It waits 2 minutes after a failed call,
    and otherwise for --settle, which also caps the other waits. If it goes on
    later, its new spans join the trace, but a call that was sent before it
    ended has no tokens.

    Every span has session.id, and each tag as sselog.tag.KEY. The tag user_id
    is also user.id. A call has sselog.stream, for `sselog request`, and
    sselog.cost_source. A tool with no logged times fills the pause between
    two calls, and has sselog.timing set to "inferred". If your program had an
    active, sampled span at a turn's first call, the turn goes below that
    span. With --content, each text is cut at 64 KiB.

    The protocol is always http/protobuf, and nothing is sampled out. A busy
    or unreachable receiver is tried for ten seconds or
    OTEL_EXPORTER_OTLP_TIMEOUT, and a Retry-After of up to a minute is
    honoured. Then the command exits with 2, even under -f. It exits with 1 if
    only some spans were refused.
    """
    longest_wait, receiver = _duration(settle), _receiver()
    with source.open(must_exist=not follow) as (logs, filters):
        if follow and logs.is_piped:
            raise SettingError("cannot follow piped input; give the log's path, or leave out -f")
        feed = Feed(logs, filters, content=content, settle=longest_wait)
        try:
            if follow:
                _follow(feed, logs, receiver)
            else:
                for trace in feed.stored():
                    receiver.add(trace)
            receiver.flush()
        except SselogError as error:
            so_far = f"; {counted(receiver.sent, 'span')} went before that" * bool(receiver.sent)
            refused = f"; {_refusals(receiver)}" * bool(receiver.sent and receiver.refused)
            raise SselogError(f"{error}{so_far}{refused}") from None
        finally:
            receiver.close()
    note(_summary(receiver, feed))
    raise typer.Exit(1 if receiver.refused else 0)


def _follow(feed: Feed, logs: Logs, receiver: "Receiver") -> None:
    """Send turns as they end. The first Ctrl-C still sends those that are over by then."""
    stopped, refused = False, 0

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        restore()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, stop)
    note(f"following {', '.join(map(str, logs.paths))}; Ctrl-C stops")
    try:
        for trace in feed.follow(lambda: stopped):
            if trace:
                receiver.add(trace)
            else:
                receiver.flush()
                PROGRESS.clear()
                for each in logs.take_notes():
                    note(each)
                if receiver.refused > refused:
                    refused = receiver.refused
                    note(f"so far {_refusals(receiver)}")
    finally:
        restore()


def _duration(given: str) -> timedelta:
    try:
        return timedelta(seconds=parse_duration(given))
    except (ValueError, OverflowError) as error:
        raise SettingError(f"bad settle: {error}") from None


def _receiver() -> "Receiver":
    try:
        from sselog.otel.receiver import Receiver
    except ImportError:
        remedy = 'in sselog\'s source folder, run: pip install ".[otel]"'
        raise MissingExtraError(f"this needs the OpenTelemetry SDK; {remedy}") from None
    return Receiver()


def _refusals(receiver: "Receiver") -> str:
    return f"{counted(receiver.refused, 'span')} refused ({receiver.why_refused})"


def _summary(receiver: "Receiver", feed: Feed) -> str:
    spans, turns = counted(receiver.sent, "span"), counted(receiver.turns, "turn")
    parts = [f"sent {spans} of {turns} to {receiver.address}"]
    if receiver.refused:
        parts.append(_refusals(receiver))
    if feed.is_behind:
        parts.append("stopped before the end of the log")
    if held := feed.held:
        parts.append(f"held back {counted(held, 'turn')} that may go on, which --settle 0 sends")
    return "; ".join(parts)
