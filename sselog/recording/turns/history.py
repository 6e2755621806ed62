"""Finds the conversation that a request retries or goes on from, and notes the facts for that."""

from functools import partial

from sselog.protocol.evidence import Digest, call_digest, digests_of_ids, text_digest
from sselog.protocol.summary import StreamSummary
from sselog.recording.turns.conversations import Conversation, ConversationIndex, best_of
from sselog.recording.turns.incoming import IncomingCall


def retried_by(call: IncomingCall) -> Conversation | None:
    """Return the conversation in which the very same request has failed."""
    caller, body, attempt = call.caller, call.request.body, call.request.attempt or 1
    near = caller.near()
    found = call.index.with_fact(_failed(body), near)
    if attempt > 1:  # The SDK's word counts, even where no failure has been seen yet.
        found = found or call.index.with_fact(body, near)
    elif caller.memory.is_shared and not call.hints:  # There, another task is another person.
        found = [each for each in found if each.task == caller.task]
    return best_of(
        [each for each in found if not caller.is_in_another_request_than(each)],
        lambda each: attempt in (1, each.attempt + 1),
        lambda each: each.task == caller.task,
        lambda each: each in near,
    )


def continued_by(call: IncomingCall) -> Conversation | None:
    """Return the conversation whose answer the request names or repeats."""
    request, caller = call.request, call.caller
    near = caller.near()
    prompt = [] if call.prompt is None else [call.prompt]
    last_tool = [_called(request.history, tool) for tool in request.tool_calls[-1:]]

    def with_first_of(facts: list[Digest]) -> list[Conversation]:
        return next(filter(None, (call.index.with_fact(fact, near) for fact in facts)), [])

    def has_no_other_ids(each: Conversation) -> bool:
        """Others can have sent the same words, and the right one may be in another process."""
        both_have_ids = each.has_tool_ids and request.tool_ids
        return not both_have_ids or each.has_any([*request.tool_ids, *last_tool])

    found = with_first_of(request.follows)
    ids_are_not_enough = len(found) != 1  # Some servers give everyone the same ids, or none.
    if ids_are_not_enough and prompt and not request.is_new:
        found += filter(has_no_other_ids, with_first_of([*last_tool, request.history, *prompt]))
    telling_facts = ([request.history], prompt, request.tool_ids[-1:], last_tool)
    return best_of(
        found,
        lambda each: not caller.is_in_another_request_than(each),
        *(partial(Conversation.has_any, facts=facts) for facts in telling_facts),
        lambda each: each.setup == request.setup,
        lambda each: each.open_tools,
        lambda each: each.task == caller.task,
        lambda each: each in near,
    )


def has_failed(conversation: Conversation) -> bool:
    """Return whether the conversation's latest call has failed."""
    return _failed(conversation.body) in conversation.facts


def note_request(index: ConversationIndex, conversation: Conversation, call: IncomingCall) -> None:
    """Remember a request as its conversation's latest, with the facts that can find it again."""
    request = call.request
    index.forget_oldest(conversation)
    index.forget(conversation, [conversation.body, _failed(request.body)])
    answered_tools = [_called(request.history, tool) for tool in request.tool_calls]
    index.note(conversation, answered_tools, findable=False)
    prompt = [] if call.prompt is None else [request.history, call.prompt]
    index.note(conversation, [request.body, *prompt], findable=True)

    conversation.body, conversation.history = request.body, request.history
    conversation.setup, conversation.sender = request.setup, request.sender
    conversation.instructions = request.instructions
    if request.prompt_before is not None:
        conversation.prompt_before = text_digest(request.prompt_before)
    conversation.chooses_tools = request.has_tools and not request.forces_a_tool
    conversation.answered_in_json = request.asks_for_json
    conversation.streamed |= request.streamed
    conversation.task, conversation.request_key = call.caller.task, call.caller.request_key
    conversation.used = call.now


def note_answer(
    index: ConversationIndex, conversation: Conversation, summary: StreamSummary
) -> None:
    """Note an answer's ids and tool calls, which the request that goes on from it will name."""
    tools, dialect = summary.tool_calls, summary.interpreter.dialect
    conversation.has_tool_ids |= any(tool.id for tool in tools)
    conversation.answered_in_json |= summary.text_is_json
    ids = digests_of_ids([dialect.response_id, *dialect.other_ids, *(tool.id for tool in tools)])
    called = [_called(conversation.history, call_digest(tool)) for tool in tools]
    index.note(conversation, ids + called, findable=True)


def note_failure(index: ConversationIndex, conversation: Conversation, body: Digest) -> None:
    index.note(conversation, [_failed(body)], findable=True)


def _called(history: Digest, tool: Digest) -> Digest:
    """Return the fact that a conversation with this history has called this tool."""
    return hash((history, tool))


def _failed(body: Digest) -> Digest:
    """Return the fact that a request with this body has failed."""
    return hash(("failed", body))
