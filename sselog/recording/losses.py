"""Records that were dropped and are not yet reported in the log."""

from collections import deque
from dataclasses import dataclass, field

from sselog.events.sessions import Mark, SessionState, Turn

_MAX_TURNS = 10_000
_MAX_HASHES = 1_000


@dataclass
class Loss:
    session: SessionState | None  # None for the turns past the limit, which are counted together
    mark: Mark | None
    reason: str
    count: int = 0
    hashes: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_HASHES))


class Losses:
    def __init__(self) -> None:
        self.total = 0
        self.pending: dict[SessionState | None, dict[tuple[Turn | None, str], Loss]] = {}
        self._turns = 0

    def add(self, session: SessionState, mark: Mark, reason: str, *, is_message: bool) -> None:
        loss = self.pending.get(session, {}).get((mark.turn, reason))
        if loss is None and self._turns < _MAX_TURNS:
            loss = Loss(session, mark, reason)
            self.pending.setdefault(session, {})[mark.turn, reason] = loss
            self._turns += 1
        elif loss is None:
            others = self.pending.setdefault(None, {})
            loss = others.setdefault((None, reason), Loss(None, None, reason))
        self.total += 1
        loss.count += 1
        if is_message and mark.hash:
            loss.hashes.append(mark.hash)

    def take(self, session: SessionState | None) -> list[Loss]:
        losses = list(self.pending.pop(session, {}).values())
        self._turns -= len(losses) if session else 0
        return losses
