from collections.abc import Iterable

from structlog.typing import EventDict

from sselog.events.clock import format_time
from sselog.events.envelope import build_record
from sselog.events.event import Event
from sselog.events.sessions import TurnRef
from sselog.format import well_formed
from sselog.processors._chain import EventProcessor, Stamp


class Envelope(EventProcessor):
    """Replaces an SSE event's dict with its record. Takes the hash from `UserMessageHash`."""

    def __init__(
        self, *, ver: str = "unknown", events: Iterable[str] = ("turn.",), sid_key: str = "sid"
    ) -> None:
        super().__init__(events, sid_key)
        self._ver = well_formed(ver)

    def _process(self, event: Event, now: float, event_dict: EventDict) -> EventDict:
        ref, t = self._sessions.stamp(event, now), event_dict.get("t")
        if isinstance(t, Stamp):
            ref = TurnRef(ref.session, ref.turn, t.hash)
        else:
            t = format_time(int(now * 1000))
        return build_record(event, str(t), ref, self._ver, ref.session.cwd)
