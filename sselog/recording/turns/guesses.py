"""The guesses, for a call that has no logged prompt, request key or earlier call to go by.

A wrong guess would hide a person's prompt. So each needs the same task or named session, the same
tags, and a sign in the request itself. `GUESSES`, at the end, has their order.
"""

from sselog.protocol.evidence import quotes, start_of, text_digest
from sselog.recording.turns.caller import Caller, ProvisionalTurn
from sselog.recording.turns.history import has_failed
from sselog.recording.turns.incoming import (
    IncomingCall,
    Join,
    Open,
    OpenEmpty,
    Placement,
    Reserve,
    Rule,
)

_WITHIN_SECONDS = 60.0
_SHORTEST_WRAPPING = 16  # what a side call's prompt has beside the one that it quotes


def embedding(call: IncomingCall) -> Placement | None:
    """An embedding belongs to the tool that is running, or else to the prompt that comes next."""
    if not call.request.is_embedding:
        return None
    caller = call.caller
    in_tools = [each for each in caller.near() if each.is_in_a_tool(call.now)]
    if caller.is_someone_else:  # Only a tool that the model chose can have bound other tags.
        in_tools = [each for each in in_tools if each.chooses_tools]
    return Join(in_tools[0].ref) if in_tools else Reserve()


def side_block(call: IncomingCall) -> Placement | None:
    """Work inside `rec.side` is for the last prompt, or for the next if it came first last time."""
    caller, last = call.caller, call.caller.recent.conversation
    if caller.side_block is None:
        return None
    comes_first = caller.side_block.name in caller.recent.early_side_work
    if last is None or comes_first or caller.is_someone_else:
        return Reserve()
    return Join(last.ref)


def no_user_text(call: IncomingCall) -> Placement | None:
    """A call with no prompt stays with the last call, unless it goes on from an unknown answer."""
    if call.request.prompt is not None:
        return None
    if call.request.follows:
        return OpenEmpty()
    last = call.caller.recent.conversation
    return Join(last.ref) if last else None


def same_prompt_after_failure(call: IncomingCall) -> Placement | None:
    """The prompt of a call that has just failed, sent again in another way, stays in its turn."""
    caller, request = call.caller, call.request
    before = request.prompt_before and text_digest(request.prompt_before)
    for failed in filter(None, (caller.own.conversation, caller.recent.conversation)):
        is_the_same = failed.prompt == call.prompt and failed.sender == request.sender
        chat_has_moved_on = before not in (None, failed.prompt_before)
        is_soon = call.now - failed.used <= _WITHIN_SECONDS
        if has_failed(failed) and is_the_same and is_soon and not chat_has_moved_on:
            return None if caller.is_someone_else else Join(failed.ref)
    return None


def plain_call_inside_a_tool(call: IncomingCall) -> Placement | None:
    """An unstreamed question with no tools or history belongs to a tool that its task runs."""
    caller = call.caller
    if not (call.request.is_plain and call.request.is_first) or caller.is_someone_else:
        return None
    running = [each for each in caller.near() if each.chooses_tools and each.is_in_a_tool(call.now)]
    return Join(running[0].ref) if running else None


def quotes_a_streamed_prompt(call: IncomingCall) -> Placement | None:
    """An unstreamed call about the last streamed prompt, such as a title, is in that turn."""
    last, request = call.caller.recent.conversation, call.request
    if last is None or call.caller.is_someone_else:
        return None
    root = last.root
    if not (root.streamed and request.is_plain):
        return None
    repeats_it = root.prompt == call.prompt and root.instructions != request.instructions
    wraps_it = request.is_first and _quotes_among_other_words(request.prompt or "", root.start)
    return Join(last.ref) if repeats_it or wraps_it else None


def was_quoted_by_the_call_before(call: IncomingCall) -> Placement | None:
    """A streamed prompt takes over the turn of a check or a router that has just quoted it."""
    provisional = still_waiting(call.caller.recent.provisional, call.caller, call.now)
    if provisional is None:
        return None
    if not (call.request.streamed or provisional.is_a_sub_agents):
        return None
    prompt = call.request.prompt or ""
    if provisional.text == prompt:
        # Under the same instructions, the person has simply asked the same again.
        is_other_work = provisional.instructions != call.request.instructions
        takes_it_over = is_other_work or provisional.is_a_sub_agents
    else:
        takes_it_over = is_about(provisional, prompt)
    return Open(provisional.ref) if takes_it_over else None


def turn_that_is_current(call: IncomingCall) -> Placement:
    """What is left stays in the turn that its session was in. `rules` tries this last of all."""
    return Join(call.asked_in)


def still_waiting(
    turn: ProvisionalTurn | None, caller: Caller, now: float
) -> ProvisionalTurn | None:
    """Return the turn, if a prompt of this caller's may still take it."""
    if turn is None or caller.is_someone_else or not caller.session.has(turn.ref.turn):
        return None
    return turn if now - turn.at <= _WITHIN_SECONDS else None


def is_about(provisional: ProvisionalTurn, prompt: str) -> bool:
    """Whether the call that opened the turn sent this prompt, alone or with words around it."""
    return provisional.text == prompt or _quotes_among_other_words(
        provisional.text or "", start_of(prompt)
    )


def _quotes_among_other_words(text: str, start: str) -> bool:
    return len(text) >= len(start) + _SHORTEST_WRAPPING and quotes(text, start)


GUESSES = (
    Rule("guess", embedding),
    Rule("guess", side_block),
    Rule("guess", no_user_text),
    Rule("guess", same_prompt_after_failure),
    Rule("guess", plain_call_inside_a_tool),
    Rule("guess", quotes_a_streamed_prompt),
    Rule("guess", was_quoted_by_the_call_before),
)
