"""The short way for log calls: one event name in one turn, with all but its keys encoded once."""

import orjson

from sselog.events.sessions import SessionState
from sselog.format import line_of
from sselog.processors.envelope import NO_EXTRAS, Series, encode_head
from sselog.processors.selection import wrap
from sselog.recording.ledger import Ledger, Place

_LANES_PER_SESSION = 32


class Lane:
    __slots__ = ("_ledger", "_name", "_place", "_series", "pending", "until")

    def __init__(self, ledger: Ledger, session: SessionState, name: str) -> None:
        mark = session.current
        self._ledger, self._place, self._name = ledger, Place(session, mark), name
        self._series: Series | None = None
        self.pending: list[bytes] = []  # each call's keys in a burst: JSON after its first brace
        self.until = 0.0  # its bursts last a millisecond, so that they share one `t`
        if len(mark.lanes) >= _LANES_PER_SESSION:
            mark.lanes.clear()
        mark.lanes[name] = self

    def write(self, keys: bytes) -> None:
        """In the gate: a call that is in no burst, and may open one."""
        ledger, (session, mark) = self._ledger, self._place
        if self._series and session.current is mark and ledger.touch(session) and ledger.is_calm():
            self.pending.append(keys)
            self.settle()
            self.until = ledger.clock.until
            ledger.gate.open_burst(self)
            return
        head, opening = encode_head(self._name), wrap(self._name, {}).removesuffix("}}")
        line = orjson.dumps(line_of(f"{opening}{keys.decode()}}}"))
        ledger.write_event(session.sid, None, (head, line, NO_EXTRAS))
        if mark.frame and not self._series:
            self._series = Series(mark.frame, head, line_of(opening), "}", NO_EXTRAS)

    def settle(self) -> None:
        if self._series and self.pending:
            self._ledger.write_series(self._place.mark, self._series, self.pending, self.pending)
