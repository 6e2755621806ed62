"""A turn's tags: who and what it was for. The first value that a key has in a turn stays.

A `sselog.tags` record holds those that no other record of the turn would show.
"""

from collections.abc import Mapping

from sselog import format
from sselog.events.sessions import TurnRef
from sselog.recording.sequencer import Sequencer
from sselog.tags import MAX_TAGS


def note_tags(
    sequencer: Sequencer,
    ref: TurnRef,
    *,
    stored: Mapping[str, str] | None = None,
    unstored: Mapping[str, str] | None = None,
) -> None:
    """Give a turn the tags that it lacks, and write those that no record shows.

    The session's tags come first, then those that are `stored` in a record, then the others.
    """
    turn, policy = ref.turn, sequencer.policies.of(ref.session.sid)
    hides_all = policy is not None and not policy.keeps_text
    fresh = {}
    for source in (ref.session.tags, stored, unstored):
        for key, value in (source or {}).items():
            if key not in turn.tag_keys and len(turn.tag_keys) < MAX_TAGS:
                turn.tag_keys = (*turn.tag_keys, key)
                if hides_all:  # No record shows a tag then, and only the named keys may be kept.
                    needs_writing = key in sequencer.settings.tag_keys
                else:
                    needs_writing = source is not stored
                if needs_writing:
                    fresh[key] = value
    if fresh:
        sequencer.write_own(format.TAGS, {"tags": fresh}, ref)
