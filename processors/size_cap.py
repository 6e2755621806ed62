from structlog.typing import EventDict

from sselog.events.calls import CallReader, timestamp_keys
from sselog.events.size_cap import SizeCap, fit
from sselog.events.values import to_text
from sselog.processors._chain import keys_of, write_back


class CapSize:
    """Cuts an event's long strings, so that its record stays within `max_event_bytes`.

    Put it before `UserMessageHash` and `Envelope`.
    """

    def __init__(self, max_event_bytes: int = 4 * 2**20, *, sid_key: str = "sid") -> None:
        self._cap, self._calls = SizeCap(max_event_bytes), CallReader(sid_key=sid_key)
        self._room_for_text = max_event_bytes // 2

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        event = self._calls.read(method, event_dict, timestamp_keys(self))
        before = keys_of(event)
        # An ordinary call's name is its text, which no envelope will shorten.
        if isinstance(text := event_dict.get("event"), str) and text != event.name:
            event_dict["event"] = event.name = fit(to_text(text), self._room_for_text)
        self._cap.apply(event, event.turn_id or "", None)
        return write_back(event, before, event_dict)
