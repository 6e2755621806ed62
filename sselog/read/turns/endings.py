"""How a stream ended, in words."""

from sselog.protocol.dialects.stop_reasons import OUTCOMES, UNKNOWN
from sselog.read.turns.content import is_hidden
from sselog.read.turns.model import UNFINISHED, Stream

FAILURES = ("error", "truncated", "refused")  # of the outcomes


def failure_of(outcome: str, error: str | None) -> str:
    return f"{outcome}: {error}" if error else outcome


def reason_of(stream: Stream) -> str | None:
    """Why it is not complete. A log without text still has the stop reason."""
    if stream.outcome == "refused" and (not stream.error or is_hidden(stream.error)):
        is_telling = OUTCOMES.get(stream.stop_reason or "") == "refused"
        return stream.stop_reason if is_telling else None
    return stream.error


def note_on(stream: Stream) -> str | None:
    """Return a note on what a stream's stop reason says that its outcome does not."""
    reason = stream.stop_reason
    if stream.outcome == UNFINISHED and OUTCOMES.get(reason or "") == UNFINISHED:
        return f"The provider goes on in the background: {reason}"
    if reason and reason not in OUTCOMES and stream.outcome == UNKNOWN:
        return f"Unknown stop reason: {reason}"
    if choices := stream._unfinished_choices:
        endings = (f"choice {index}: {why}" for index, why in choices.items())
        return f"Not every choice was finished ({', '.join(endings)})"
    return None
