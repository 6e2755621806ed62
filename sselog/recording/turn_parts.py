"""With privacy on: the parts of texts that a session's log calls have left, by turn."""

from typing import TYPE_CHECKING, NamedTuple

from sselog.events.event import Event
from sselog.events.sessions import SessionState, TurnCounter, TurnRef

if TYPE_CHECKING:
    from sselog.privacy import Parts, PrivacyPolicy

_OPEN_TURNS = 64

Held = list[tuple[TurnRef, "Parts"]]


class _OpenTurn(NamedTuple):
    ref: TurnRef
    parts: "Parts"
    named: bool  # its events name their turn, so a later prompt does not end it


def parts_of(ref: TurnRef, event: Event, policy: "PrivacyPolicy") -> "Parts":
    turns = ref.session.notes.setdefault(_OpenTurn, {})
    parts: Parts = turns[ref.turn].parts if ref.turn in turns else policy.new_parts()
    turns[ref.turn] = _OpenTurn(ref, parts, event.turn_id is not None)
    return parts


def due_at_the_end_of(ref: TurnRef) -> Held:
    """The turn stays open, since parts can still follow."""
    turn = _turns_in(ref.session).get(ref.turn)
    return [(turn.ref, turn.parts)] if turn else []


def due_before_a_prompt(session: SessionState) -> Held:
    turns = _turns_in(session)
    return _take(turns, [key for key, turn in turns.items() if not turn.named])


def due_past_the_limit(session: SessionState) -> Held:
    turns = _turns_in(session)
    return _take(turns, [next(iter(turns))]) if len(turns) > _OPEN_TURNS else []


def due_with_the_session(session: SessionState) -> Held:
    return _take(turns := _turns_in(session), [*turns])


def _turns_in(session: SessionState) -> dict[TurnCounter, _OpenTurn]:
    return session.notes.get(_OpenTurn, {})  # type: ignore[no-any-return]


def _take(turns: dict[TurnCounter, _OpenTurn], keys: list[TurnCounter]) -> Held:
    return [(turn.ref, turn.parts) for turn in map(turns.pop, keys)]
