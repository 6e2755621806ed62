"""Records that were dropped and are not yet reported in the log."""

from collections import deque
from dataclasses import dataclass, field

from sselog.events.sessions import SessionState, TurnCounter, TurnRef

_MAX_TURNS = 10_000
_MAX_HASHES = 1_000


@dataclass
class Loss:
    """What one turn has lost for one reason."""

    ref: TurnRef | None  # None for those that are counted together
    reason: str
    count: int = 0
    hashes: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_HASHES))


class Losses:
    """The losses that await their `sselog.dropped`, by session."""

    def __init__(self) -> None:
        self.total = 0
        self.pending: dict[SessionState | None, dict[tuple[TurnCounter | None, str], Loss]] = {}
        self._turns = 0

    def add(
        self, ref: TurnRef, reason: str, message_hash: str | None = None, *, queued: bool = True
    ) -> None:
        """An event that was queued takes its `data_count`, which leaves a gap."""
        ref.turn.count += queued
        self.total += 1
        loss = self.pending.get(ref.session, {}).get((ref.turn, reason))
        if loss is None and self._turns < _MAX_TURNS:
            loss = self.pending.setdefault(ref.session, {})[ref.turn, reason] = Loss(ref, reason)
            self._turns += 1
        loss = loss or self.unplaced(reason)
        loss.count += 1
        if message_hash:
            loss.hashes.append(message_hash)

    def unplaced(self, reason: str) -> Loss:
        return self.pending.setdefault(None, {}).setdefault((None, reason), Loss(None, reason))

    def take(self, session: SessionState | None) -> list[Loss]:
        losses = list(self.pending.pop(session, {}).values())
        self._turns -= len(losses) if session else 0
        return losses
