"""Fallbacks: the prompt of a call that has just failed, sent to another model."""

from sselog.protocol.evidence import Evidence, text_clue
from sselog.recording.turns.caller import Caller, SessionMemory
from sselog.recording.turns.continuing import has_failed
from sselog.recording.turns.conversations import Conversation, Index, best_of

_WITHIN_SECONDS = 60.0


def take_failure(
    index: Index, request: Evidence, caller: Caller, now: float
) -> Conversation | None:
    """The failed call that this one stands in for."""
    own, is_named = caller.trail.last, not SessionMemory.of(caller.session).is_shared
    found = [caller.recent.last, *_side_by_side(index, request, caller)] if is_named else []
    if own and not _has_gone_on_since(index, request, own, is_named=is_named):
        found.append(own)
    failed = best_of(
        [each for each in found if each and _falls_back(request, each, now)],
        lambda each: each is own,
        lambda each: each.worker == caller.worker,
    )
    # Any task can find a named session's failure, so the first that is no title uses it up.
    if failed and is_named:
        is_a_title = request.may_be_a_side_call and (failed.streamed or failed.chooses_tools)
        if not is_a_title:
            failed.was_replaced = True
    return failed


def _has_gone_on_since(
    index: Index, request: Evidence, earlier: Conversation, *, is_named: bool
) -> bool:
    """Whether the chat has had another prompt after `earlier`, perhaps from another task."""
    if request.history_before is None:
        return False
    if is_named and request.prompt_before not in earlier.clues:
        return True  # clients rewrite earlier messages, so the history itself may be unknown
    return any(each.used > earlier.used for each in index.with_clue(request.history_before))


def _side_by_side(index: Index, request: Evidence, caller: Caller) -> list[Conversation]:
    """Other tasks' calls with this prompt, at this point of a chat, since the caller's own."""
    since = caller.trail.asked_at
    alike = index.with_clue(text_clue(request.prompt or ""), caller.near())
    return [each for each in alike if request.prompt_before in each.clues and each.used >= since]


def _falls_back(request: Evidence, failed: Conversation, now: float) -> bool:
    is_the_same = (
        failed.prompt == text_clue(request.prompt or "") and request.sender in failed.clues
    )
    is_elsewhere = request.setup not in failed.clues
    is_waiting = not failed.was_replaced and now - failed.used <= _WITHIN_SECONDS
    return is_the_same and is_elsewhere and is_waiting and has_failed(failed)
