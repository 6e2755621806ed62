from collections.abc import Iterable

from structlog.typing import EventDict

from sselog.events.clock import format_time
from sselog.events.envelope import build_record
from sselog.events.event import Event
from sselog.events.masking import SplitTexts, part_in
from sselog.events.sessions import TurnRef
from sselog.format import USER_MESSAGE, well_formed
from sselog.processors._chain import EventProcessor, Masks, Stamp


class Envelope(EventProcessor):
    """Replaces an SSE event's dict with its record, and takes the hash from `UserMessageHash`.

    It masks credentials. A processor cannot hold a call back, so if a credential is split over
    several calls, a first part that reads as a word stays.
    """

    def __init__(
        self,
        *,
        ver: str = "unknown",
        events: Iterable[str] = ("turn.",),
        sid_key: str = "sid",
        redact: Masks = "credentials",
    ) -> None:
        super().__init__(events, sid_key, redact)
        self._ver = well_formed(ver)

    def _process(self, event: Event, now: float, event_dict: EventDict) -> EventDict:
        ref, t = self._sessions.stamp(event, now), event_dict.get("t")
        if isinstance(t, Stamp):
            ref = TurnRef(ref.session, ref.turn, t.hash)
        else:
            t = format_time(int(now * 1000))
        if self._masking.is_on and event.name != USER_MESSAGE:
            self._mask_its_part(event, ref)
        self._masking.apply(event)
        return build_record(event, str(t), ref, self._ver, ref.session.cwd)

    def _mask_its_part(self, event: Event, ref: TurnRef) -> None:
        turn, texts = ref.session.notes.get(SplitTexts, (None, None))
        if turn is not ref.turn:
            texts = SplitTexts[None](self._masking, lambda event, place: None)
            ref.session.notes[SplitTexts] = ref.turn, texts
        texts.add(event, None, part_in(event))
        texts.release(is_complete=False)
