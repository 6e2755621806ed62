from collections.abc import Iterable

from structlog.typing import EventDict

from sselog.events.clock import format_time
from sselog.events.event import Event
from sselog.format import USER_MESSAGE
from sselog.processors._chain import STAMPED_KEYS, EventProcessor, Masks, Stamp


class UserMessageHash(EventProcessor):
    """Adds `t`, `turn_id`, the session's id and, after a first user message, `user_msg_hash`.

    A caller's own `t` moves to `t_`, and `Envelope` moves it back. Put this after anything that
    changes the message: the hash is over the message as stored, so give it `Envelope`'s `redact`.
    """

    def __init__(
        self,
        *,
        events: Iterable[str] = ("turn.",),
        sid_key: str = "sid",
        redact: Masks = "credentials",
    ) -> None:
        super().__init__(events, sid_key, redact)

    def _process(self, event: Event, now: float, event_dict: EventDict) -> EventDict:
        t = Stamp(format_time(int(now * 1000)))
        t.displaced = {key: event_dict[key] for key in STAMPED_KEYS if key in event_dict}
        if event.name == USER_MESSAGE:
            self._masking.apply(event)
            event.take_hash(t)
        ref = self._sessions.stamp(event, now)
        if "t" in event_dict:
            event_dict["t_"] = event_dict["t"]
        t.hash = ref.hash
        event_dict.update({"t": t, "turn_id": ref.turn.id, self._calls.sid_key: event.sid})
        if ref.hash:
            event_dict["user_msg_hash"] = ref.hash
        return event_dict
