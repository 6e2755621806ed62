"""Feedback, which can come from any process and at any time.

It is written as a run of its own, with the rated turn's `flow_id`. So it opens no turn here, leaves
no gap anywhere, and does not carry the hash of whatever this process is doing now.
"""

from math import isfinite
from numbers import Real

from sselog import format
from sselog.events.event import Event
from sselog.events.sessions import SessionState, TurnRef
from sselog.protocol.dialects.base import as_object


def feedback_keys(turn: object, score: object, comment: object) -> dict[str, object]:
    """Return the keys of the event. Raise ValueError if the turn or the score is no such thing."""
    if format.parse_turn_ref(turn) is None:
        raise ValueError("its turn is not one that `session.turn_ref` gave")
    if not (score is None or (isinstance(score, Real) and isfinite(score))):
        raise ValueError("its score is not a number")
    return {"turn": turn, "score": None if score is None else float(score), "comment": comment}


def place_apart(feedback: Event) -> TurnRef | None:
    """Return a place for feedback that names its turn, by `turn` or by `user_msg_hash`."""
    keys = as_object(as_object(format.parse_json(feedback.data)).get("payload"))
    if parts := format.parse_turn_ref(keys.get("turn")):
        feedback.sid, _, feedback.turn_id = parts
    elif not keys.get("user_msg_hash"):
        return None
    return SessionState(feedback.sid, None, 0).turn(feedback.turn_id)
