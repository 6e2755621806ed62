from collections.abc import Iterable

from structlog.typing import EventDict

from sselog.events.clock import Clock
from sselog.events.sessions import SessionState
from sselog.format import USER_MESSAGE, message_of, parse_json, user_msg_hash
from sselog.processors._stateful import SessionProcessor, Stamp
from sselog.processors.selection import Call


class UserMessageHash(SessionProcessor):
    """Adds `t`, `turn_id`, the session's id and, after a first user message, `user_msg_hash`.

    Put it after anything that changes the message: the hash is over the message as stored.
    """

    def __init__(self, *, events: Iterable[str] = ("turn.",), sid_key: str = "sid") -> None:
        super().__init__(events, sid_key)
        self._clock = Clock()

    def _process(self, call: Call, session: SessionState, event_dict: EventDict) -> EventDict:
        self._clock.read()
        t = Stamp(self._clock.text)
        if call.name == USER_MESSAGE:
            digest = user_msg_hash(message_of(parse_json(call.data)), t, self._pid, session.sid)
            session.enter(mark := session.mark_for_message(call.turn_id, digest))
        else:
            mark = session.mark_of(call.turn_id)
        if "t" in event_dict:
            event_dict["t_"] = event_dict["t"]
        event_dict.update({"t": t, "turn_id": mark.turn.id, self._reader.sid_key: session.sid})
        if mark.hash:
            event_dict["user_msg_hash"] = mark.hash
        return event_dict
