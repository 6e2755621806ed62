"""What the processors that remember sessions have in common."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

from structlog.typing import EventDict

from sselog.events.sessions import Sessions, SessionState, process_sid
from sselog.format import SHUTDOWN
from sselog.processors.selection import Call, CallReader


class Stamp(str):
    """A `t` that a hash was taken over, as opposed to a caller's own key of that name."""

    __slots__ = ()


class SessionProcessor(ABC):
    """Hands each SSE event to `_process` with its session. Other calls pass untouched."""

    def __init__(self, events: Iterable[str], sid_key: str) -> None:
        self._reader = CallReader(events, sid_key)
        self._reset()

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        if not self._reader.selects(event_dict):
            return event_dict
        if self._pid != os.getpid():
            self._reset()
        stamped = isinstance(event_dict.get("t"), Stamp)
        call = self._reader.read(method, event_dict, ("t", "user_msg_hash") if stamped else ())
        with self._lock:
            session = self._sessions.use(call.sid or process_sid(), time.time())
            processed = self._process(call, session, event_dict)
            if call.name == SHUTDOWN:
                self._sessions.end(session.sid, "shutdown")
        return processed

    @abstractmethod
    def _process(self, call: Call, session: SessionState, event_dict: EventDict) -> EventDict: ...

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._sessions = Sessions()
        self._pid = os.getpid()
