"""Which conversation a request retries or goes on from, and the clues that are noted for that."""

from functools import partial

from sselog.protocol.evidence import Clue, Evidence, call_clue, ids_as_clues, text_clue
from sselog.protocol.summary import StreamSummary
from sselog.recording.turns.caller import Caller
from sselog.recording.turns.conversations import Conversation, Index, best_of


def retried_by(
    index: Index, request: Evidence, caller: Caller, *, is_shared: bool
) -> Conversation | None:
    """`is_shared` is for the process's own session, where another task is another person."""
    near, attempt = caller.near(), request.attempt or 1
    found = index.with_clue(_failed(request.body), near)
    if attempt > 1:  # the SDK's word counts, even where no failure has been seen yet
        found = found or index.with_clue(request.body, near)
    elif is_shared:
        found = [each for each in found if each.worker == caller.worker]
    return best_of(
        found,
        lambda each: attempt in (1, each.attempt + 1),
        lambda each: each.worker == caller.worker,
        lambda each: each in near,
    )


def continued_by(index: Index, request: Evidence, caller: Caller) -> Conversation | None:
    near, words = caller.near(), [] if request.prompt is None else [text_clue(request.prompt)]
    calls = [_called(request.history, call) for call in request.tool_calls[-1:]]

    def first_with(clues: list[Clue]) -> list[Conversation]:
        return next(filter(None, (index.with_clue(clue, near) for clue in clues)), [])

    def may_be_it(each: Conversation) -> bool:
        """Others can have sent the same words, and the right one may be in another process."""
        knows_ids = each.has_tool_ids and request.tool_ids
        return not knows_ids or each.has_any([*request.tool_ids, *calls])

    found = first_with(request.follows)
    if words and len(found) != 1 and not request.is_new:  # some servers give everyone the same ids
        found += filter(may_be_it, first_with([*calls, request.history, *words]))
    telling = ([request.history], words, request.tool_ids[-1:], calls, [request.setup])
    return best_of(
        found,
        *(partial(Conversation.has_any, clues=clues) for clues in telling),
        lambda each: each.open_tools,
        lambda each: each.worker == caller.worker,
        lambda each: each in near,
    )


def note_request(index: Index, conversation: Conversation, request: Evidence) -> None:
    index.forget_oldest(conversation)
    index.forget(conversation, [conversation.body, _failed(request.body)])
    answered = [_called(request.history, call) for call in request.tool_calls]
    about = [request.setup, request.sender, request.prompt_before]
    index.note(conversation, about + answered, findable=False)
    words = [] if request.prompt is None else [request.history, text_clue(request.prompt)]
    index.note(conversation, [request.body, *words], findable=True)
    conversation.body, conversation.history = request.body, request.history


def note_answer(index: Index, conversation: Conversation, summary: StreamSummary) -> None:
    calls, dialect = summary.tool_calls, summary.interpreter.dialect
    conversation.has_tool_ids |= any(call.id for call in calls)
    ids = ids_as_clues([dialect.response_id, *dialect.other_ids, *(call.id for call in calls)])
    called = [_called(conversation.history, call_clue(call)) for call in calls]
    index.note(conversation, ids + called, findable=True)


def note_failure(index: Index, conversation: Conversation, body: Clue) -> None:
    index.note(conversation, [_failed(body)], findable=True)


def has_failed(conversation: Conversation) -> bool:
    """Whether its latest call did."""
    return _failed(conversation.body) in conversation.clues


def _called(history: Clue, call: Clue) -> Clue:
    return hash((history, call))


def _failed(body: Clue) -> Clue:
    return hash(("failed", body))
