"""In a session that logs its prompts: which of them a new conversation is for."""

from sselog.events.sessions import TurnRef
from sselog.protocol.evidence import Clue, Evidence, quotes, text_clue
from sselog.recording.turns.caller import Caller, SessionMemory
from sselog.recording.turns.conversations import Conversation, Index


def note_prompt(index: Index, logged: Conversation, caller: Caller) -> None:
    trail = caller.trail
    if trail.logged and trail.logged.worker == caller.worker:
        index.note(trail.logged, [_FOLLOWED], findable=False)
    index.note(logged, [_unsent(logged.prompt)], findable=True)
    logged.worker, logged.tags, trail.logged = caller.worker, caller.tags, logged


def just_logged(caller: Caller) -> Conversation | None:
    """The prompt that the calling code has logged, if it has made no call since."""
    trail = caller.trail
    return trail.logged if trail.logged is trail.last and not caller.is_someone_else else None


def first_sent_by(index: Index, request: Evidence, caller: Caller) -> Conversation | None:
    """The logged prompt that this request sends, and that no call has been made for yet."""
    if request.prompt is None:
        return None
    own, clue = caller.trail.logged, _unsent(text_clue(request.prompt))
    if own and own.has_any([clue]):
        return own
    is_shared = SessionMemory.of(caller.session).is_shared  # several people's can wait there
    return next(iter(index.with_clue(clue)), None) if is_shared else None


def served_by(request: Evidence, caller: Caller, ref: TurnRef) -> Conversation | None:
    """The caller's own prompt where that is sure, else that of the turn it was made in."""
    memory, own = SessionMemory.of(ref.session), caller.trail.logged
    current = memory.logged if memory.logged and memory.logged.ref.turn is ref.turn else None
    if own is None:
        return current
    # A task that serves one prompt after another has inherited only the first.
    is_stale = own.has_any([_FOLLOWED]) or not memory.is_shared
    for each in (current, own) if is_stale else (own, current):
        if each and request.prompt and quotes(request.prompt, each.start):
            return each
    is_at_work = memory.is_shared and caller.role
    return current if is_stale and not is_at_work else own


def is_anothers(logged: Conversation, request: Evidence, caller: Caller) -> bool:
    """Whether a call is for a prompt still to be logged, as a check of the next person's is."""
    is_shared = SessionMemory.of(caller.session).is_shared
    is_about_it = request.prompt and quotes(request.prompt, logged.start)
    is_ahead = is_shared and request.may_be_a_side_call and not (is_about_it or caller.role)
    return is_ahead and caller.contradicts(logged.tags)


def note_call(index: Index, logged: Conversation) -> None:
    index.forget(logged, [_unsent(logged.prompt)])


_FOLLOWED = hash("the task that logged it has logged another")


def _unsent(prompt: Clue | None) -> Clue:
    return hash(("unsent", prompt))
