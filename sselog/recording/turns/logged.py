"""Finds the prompt that a call is for, in a session whose program logs its prompts."""

from sselog.protocol.evidence import Digest, quotes
from sselog.recording.turns.caller import Caller
from sselog.recording.turns.conversations import Conversation, ConversationIndex
from sselog.recording.turns.incoming import IncomingCall, Join, OpenEmpty, Placement, Reserve
from sselog.recording.turns.web_requests import known_request

_HAS_A_SUCCESSOR = hash("the task that logged it has logged another")


def turn_of_logged_prompt(call: IncomingCall) -> Placement | None:
    """Choose among the session's logged prompts, by the surest sign that the call has."""
    caller = call.caller
    if not caller.memory.logs_prompts:
        return None
    if call.earlier:
        # A prompt that was logged just now, such as "yes" to a question, takes the loop over.
        return Join((just_logged(caller) or call.earlier).ref)
    if sent := unsent_prompt_in(call):
        return Join.for_work_on(sent)
    if web_request := known_request(caller):
        return Join(web_request.ref)
    if call.asked_by:
        return Join.for_work_on(call.asked_by.conversation)
    prompt = _likeliest_prompt(call)
    if prompt is None:
        return Join(call.asked_in)
    if _is_for_a_prompt_to_come(call, prompt):
        return OpenEmpty() if caller.request_key else Reserve()
    return Join.for_work_on(prompt)


def just_logged(caller: Caller) -> Conversation | None:
    """Return the prompt that the calling code has logged, if it has made no call since."""
    own = caller.own
    is_latest = own.logged_prompt is own.conversation
    return own.logged_prompt if is_latest and not caller.is_someone_else else None


def unsent_prompt_in(call: IncomingCall) -> Conversation | None:
    """Return the logged prompt that this request sends, if no call has been made for it yet."""
    if call.prompt is None:
        return None
    own, unsent = call.caller.own.logged_prompt, _unsent(call.prompt)
    if own and unsent in own.facts:
        return own
    if not call.caller.memory.is_shared:  # Only there can several people's prompts be waiting.
        return None
    waiting = call.index.with_fact(unsent)
    return next((e for e in waiting if not call.caller.is_in_another_request_than(e)), None)


def _likeliest_prompt(call: IncomingCall) -> Conversation | None:
    """Choose between the prompt that the caller's task logged, and the session's latest.

    One that the call quotes wins. Otherwise it is the task's own, unless that is stale.
    """
    caller = call.caller
    own, latest = caller.own.logged_prompt, caller.memory.logged_prompt
    if latest and latest.ref.turn is not call.asked_in.turn:
        latest = None
    if own is None:
        return latest

    # A task that serves one prompt after another has inherited only the first.
    own_is_stale = _HAS_A_SUCCESSOR in own.facts or not caller.memory.is_shared
    likeliest_first = (latest, own) if own_is_stale else (own, latest)
    for prompt in likeliest_first:
        if prompt and _is_quoted(prompt, call):
            return prompt
    is_a_running_sub_agent = caller.memory.is_shared and caller.agent_block
    return own if is_a_running_sub_agent else likeliest_first[0]


def _is_for_a_prompt_to_come(call: IncomingCall, last: Conversation) -> bool:
    """Whether it is a check of the next message, which the program has not logged yet."""
    caller = call.caller
    if _is_quoted(last, call) or caller.agent_block:
        return False
    if caller.is_in_another_request_than(last):
        # In a named session, one request can take a message and the next one answer it.
        return caller.memory.is_shared or _unsent(last.prompt) not in last.facts
    return caller.memory.is_shared and call.request.is_plain and caller.contradicts(last.tags)


def _is_quoted(prompt: Conversation, call: IncomingCall) -> bool:
    return quotes(call.request.prompt or "", prompt.start)


def note_prompt(index: ConversationIndex, prompt: Conversation, caller: Caller) -> None:
    """Remember a logged prompt as its task's and its session's latest, and as not yet sent."""
    before = caller.own.logged_prompt
    if before and before.task == caller.task:
        index.note(before, [_HAS_A_SUCCESSOR], findable=False)
    index.note(prompt, [_unsent(prompt.prompt)], findable=True)
    prompt.task, prompt.tags, prompt.request_key = caller.task, caller.tags, caller.request_key
    caller.own.logged_prompt = caller.memory.logged_prompt = prompt


def note_call_for(index: ConversationIndex, prompt: Conversation) -> None:
    """Remember that a call has been made for this logged prompt."""
    index.forget(prompt, [_unsent(prompt.prompt)])


def _unsent(prompt: Digest | None) -> Digest:
    return hash(("unsent", prompt))
