"""All the calls of one web request are one turn.

A guardrail, a search and the answer send different text, so only the request ties them together.
It is known by a `turn_key` in structlog's context, or by the middleware.

A key that the user has not chosen may also last for a whole chat, as on a WebSocket. So under the
default keys, a call that plainly brings the chat's next message opens the request's next turn.
"""

import re
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from sselog.events.sessions import TurnRef
from sselog.protocol.evidence import quotes, start_of
from sselog.recording.turns.caller import Caller
from sselog.recording.turns.conversations import Conversation
from sselog.recording.turns.incoming import IncomingCall, Join, Open, OpenEmpty, Placement

_MOST_IN_THE_SHARED_SESSION, _MOST_IN_A_NAMED_ONE = 4096, 64
_CALLS_KEPT = 4
_ENDS_KEPT = 300  # characters at each end of a prompt, where a person's words would stand
_LONGEST_QUESTION = 2000
_QUICKEST_PERSON = 2.0  # seconds from an answer to the next message
_COMPLAINS_OF_THE_ANSWER = re.compile(
    r"valid|\bjson\b|schema|\bpars(?:e|ing)|try again|fix (?:the|your) (?:errors?|mistakes?)\b",
    re.IGNORECASE,
)


class _EarlierCall(NamedTuple):
    conversation: Conversation
    model: str | None
    ends_of_prompt: str


@dataclass
class WebRequest:
    """The turn that a web request is in, and what it has done there."""

    ref: TurnRef
    has_prompt: bool = False
    prompt_was_logged: bool = False
    searched_for: str | None = None  # the text of an embedding that came before any prompt
    first: _EarlierCall | None = None
    latest: deque[_EarlierCall] = field(default_factory=lambda: deque(maxlen=_CALLS_KEPT))


def turn_with_given_id(call: IncomingCall) -> Placement | None:
    """A call goes in the turn whose `turn_id` the program has bound."""
    if not call.names_its_turn:
        return None
    known = known_request(call.caller)
    if known is None or known.ref.turn is not call.asked_in.turn:
        known = WebRequest(call.asked_in)
    return _in_turn_of(known, call)


def turn_of_same_request(call: IncomingCall) -> Placement | None:
    """A call is in the turn of the earlier calls that served the same web request."""
    known = known_request(call.caller)
    if known is None:
        return None
    if call.caller.request_may_be_a_chat and _brings_the_next_message(call, known):
        return Open()
    return _in_turn_of(known, call)


def turn_for_new_request(call: IncomingCall) -> Placement | None:
    """The first call of a web request opens its turn."""
    if call.caller.request_key is None:
        return None
    return Open() if _can_give_the_prompt(call) else OpenEmpty()


def _in_turn_of(known: WebRequest, call: IncomingCall) -> Placement:
    """Join the request's turn, and give it this call's prompt if it has none yet."""
    if known.has_prompt or not _can_give_the_prompt(call):
        return Join(known.ref)
    words = known.searched_for
    was_searched_for = words is not None and words in (call.request.prompt or "")
    return Open(known.ref, words if was_searched_for else None)


def _can_give_the_prompt(call: IncomingCall) -> bool:
    has_own_text = call.request.prompt is not None and not (call.earlier or call.asked_by)
    return has_own_text and not (call.is_side_work or call.caller.memory.logs_prompts)


def _brings_the_next_message(call: IncomingCall, known: WebRequest) -> bool:
    """Return whether the call has the next message of a chat that keeps one key throughout."""
    if not (call.request.is_new and _can_give_the_prompt(call)) or call.caller.agent_block:
        return False
    for earlier in known.latest:
        if _goes_on_from(earlier, call):
            return not (call.request.asks_for_a_title or asks_again(call, earlier.conversation))
    return _starts_over(call, known)


def _goes_on_from(earlier: _EarlierCall, call: IncomingCall) -> bool:
    """Whether the call is like the earlier one, and has that one's prompt in its history."""
    request, conversation = call.request, earlier.conversation
    if (request.model, request.streamed) != (earlier.model, conversation.streamed):
        return False
    if call.follows_on is conversation or request.history_before == conversation.history:
        return True
    # A chat's history often has the person's words without the context that was sent with them.
    # A query rewrite quotes that history too, but under other instructions.
    is_the_same_step = request.has_instructions and request.setup == conversation.setup
    if not (is_the_same_step or _has_paused_since(conversation, call)):
        return False
    quoted = earlier.ends_of_prompt
    had_the_last_words = quotes(quoted, start_of(request.prompt_before or ""))
    return had_the_last_words and not quotes(quoted, start_of(request.prompt or ""))


def asks_again(call: IncomingCall, answered: Conversation) -> bool:
    """Whether it is a validator's re-ask. That comes sooner than a person could write."""
    if _has_paused_since(answered, call):
        return False
    complains = _COMPLAINS_OF_THE_ANSWER.search(_ends_of(call.request.prompt or ""))
    # A framework closes an accepted answer in JSON with a tool's result.
    json_was_not_accepted = answered.answered_in_json and not call.request.tool_ids
    return bool(complains or json_was_not_accepted)


def _starts_over(call: IncomingCall, known: WebRequest) -> bool:
    """Whether the request's first step comes again for other words, after a streamed answer.

    It takes a pause too, since the check of a message is often run on its answer as well.
    """
    first = known.first and known.first.conversation
    if first is None or first.setup != call.request.setup or first.prompt == call.prompt:
        return False
    since = [each.conversation for each in known.latest]
    has_answered = any(each.streamed for each in since)
    is_in_a_tool = any(each.chooses_tools and each.open_tools for each in since)
    if is_in_a_tool or not has_answered or call.request.asks_for_a_title:
        return False
    return all(_has_paused_since(each, call) for each in since)


def _has_paused_since(answered: Conversation, call: IncomingCall) -> bool:
    """Whether a person has had the time to write a message."""
    return call.now - answered.used >= _QUICKEST_PERSON


def known_request(caller: Caller) -> WebRequest | None:
    return _requests_of(caller).get(caller.request_key) if caller.request_key else None


def note_turn(caller: Caller, ref: TurnRef) -> WebRequest | None:
    """Remember that the caller's web request, if it is in one, is now in this turn."""
    if caller.request_key is None:
        return None
    requests = _requests_of(caller)
    known = requests.pop(caller.request_key, None)
    if known is None or known.ref.turn is not ref.turn:
        known = WebRequest(ref)
    known.ref, requests[caller.request_key] = ref, known
    most = _MOST_IN_THE_SHARED_SESSION if caller.memory.is_shared else _MOST_IN_A_NAMED_ONE
    if len(requests) > most:
        requests.popitem(last=False)
    return known


def note_call(call: IncomingCall, conversation: Conversation) -> None:
    """Add a call to what is known of its web request, if it is in one."""
    known = note_turn(call.caller, conversation.ref)
    if known is None:
        return
    prompt, searched_for = call.request.prompt, call.request.embedded_text
    if prompt is not None and not call.is_side_work:
        known.has_prompt = True
    if known.has_prompt:
        known.searched_for = None
    elif searched_for and len(searched_for) <= _LONGEST_QUESTION:
        known.searched_for = known.searched_for or searched_for

    is_a_new_step = call.earlier is None and conversation.agent is None
    if prompt is not None and is_a_new_step:
        earlier = _EarlierCall(conversation, call.request.model, _ends_of(prompt))
        known.first = known.first or earlier
        known.latest.append(earlier)


def _ends_of(text: str) -> str:
    return text if len(text) <= 2 * _ENDS_KEPT else f"{text[:_ENDS_KEPT]}\n{text[-_ENDS_KEPT:]}"


def _requests_of(caller: Caller) -> OrderedDict[str, WebRequest]:
    if WebRequest not in caller.session.notes:
        caller.session.notes[WebRequest] = OrderedDict()
    requests: OrderedDict[str, WebRequest] = caller.session.notes[WebRequest]
    return requests
