"""The rules that put a call in a turn, in their order. The first that answers wins.

`sselog.stream_start` stores the rule's `placed_by`. The guesses stand before `prompt`, because a
title or a fallback has new user text too.
"""

from sselog.recording.turns.coding_agents import turn_named_by_agent
from sselog.recording.turns.guesses import GUESSES, turn_that_is_current
from sselog.recording.turns.incoming import IncomingCall, Join, Open, Placement, Rule
from sselog.recording.turns.logged import turn_of_logged_prompt
from sselog.recording.turns.web_requests import (
    turn_for_new_request,
    turn_of_same_request,
    turn_with_given_id,
)


def turn_of_earlier_call(call: IncomingCall) -> Placement | None:
    """A retry, and a request that brings tools' results, return to the turn that they came from."""
    return Join(call.earlier.ref) if call.earlier else None


def turn_of_tool_that_asked(call: IncomingCall) -> Placement | None:
    """A call whose prompt is an argument of an open tool call is a sub-agent in that turn."""
    return Join.for_work_on(call.asked_by.conversation) if call.asked_by else None


def turn_around_agent_block(call: IncomingCall) -> Placement | None:
    """A call inside `rec.agent` works for the call before it, unless that was someone else's."""
    caller, last = call.caller, call.caller.recent.conversation
    if not (caller.agent_block and last):
        return None
    is_in_a_tool = any(each.chooses_tools and each.is_in_a_tool(call.now) for each in caller.near())
    if caller.is_someone_else and not is_in_a_tool:
        return None
    was_another_block = last.root.agent not in (None, caller.agent_block.agent)
    return None if was_another_block else Join(last.ref)


def new_turn_for_prompt(call: IncomingCall) -> Placement | None:
    """User text that nothing above explains is a person's prompt, and opens a turn."""
    has_prompt = call.request.prompt is not None
    return Open() if has_prompt and not call.caller.memory.logs_prompts else None


RULES = (
    Rule("logged", turn_with_given_id),
    Rule("logged", turn_of_logged_prompt),
    Rule("agent", turn_named_by_agent),
    Rule("request", turn_of_same_request),
    Rule("history", turn_of_earlier_call),
    Rule("history", turn_of_tool_that_asked),
    Rule("request", turn_for_new_request),
    Rule("history", turn_around_agent_block),
    *GUESSES,
    Rule("prompt", new_turn_for_prompt),
    Rule("guess", turn_that_is_current),
)
