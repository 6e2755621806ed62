"""Which calls are a sub-agent's: those in an agent's block, and those that a tool call asked for.

A conversation is a tool call's sub-agent if its first prompt is a text in that call's arguments,
and the call's result has not been sent yet. In the task that got the tool call, the prompt may also
quote the text.
"""

from typing import NamedTuple

from sselog.protocol.answer import StreamedToolCall
from sselog.protocol.dialects.base import as_object, as_text
from sselog.protocol.evidence import Clue, Evidence, quotes, text_clue, texts_given_in
from sselog.recording.turns.caller import Caller, Role
from sselog.recording.turns.conversations import (
    DEEPEST,
    Agent,
    Conversation,
    Index,
    OpenTool,
    best_of,
)

_MOST_KEPT = 16
_NAMING_ARGUMENTS = ("subagent_type", "agent_type", "agent_name", "agent")
_LONGEST_NAME = 64
_SHORTEST_QUOTE = 8


class Asking(NamedTuple):
    """The tool call that gave a request its prompt."""

    conversation: Conversation
    call: OpenTool


def note_tools(
    index: Index,
    conversation: Conversation,
    calls: list[StreamedToolCall],
    *,
    keeps_text: bool = True,
) -> None:
    """They take the place of those that the conversation had."""
    index.forget(conversation, _clues_of(conversation))
    # A coding agent can answer a tool call at once, and start its sub-agent in the background.
    kept = conversation.open_tools[-_MOST_KEPT:] if conversation.is_told else ()
    conversation.open_tools = tuple(call for call in kept if not call.is_taken) + tuple(
        OpenTool(call.id, _agent_name(call) if keeps_text else call.name, texts_given_in(call))
        for call in calls
    )
    index.note(conversation, _clues_of(conversation), findable=True)


def take_tool(index: Index, request: Evidence, caller: Caller, now: float) -> Asking | None:
    """Only the task that got a tool call can start a second sub-agent for it."""
    if (text := request.prompt) is None or not (request.is_new and request.is_first):
        return None
    prompt, near = text_clue(text), caller.near()
    served = caller.served.id if caller.served else None

    def fitting_tool(each: Conversation) -> OpenTool | None:
        is_twin = each.prompt == prompt and request.setup in each.clues  # someone else asks too
        is_elsewhere = served and each.served and served != each.served
        if is_twin or is_elsewhere or not each.is_in_a_tool(now):
            return None
        calls = [call for call in each.open_tools if prompt in call.given]
        if each in near:
            calls = calls or [call for call in each.open_tools if _is_quoted(call, text)]
        else:
            calls = [call for call in calls if not call.is_taken]
        is_too_deep = calls and len([*each.lineage()]) > DEEPEST
        return None if is_too_deep else min(calls, key=lambda call: call.is_taken, default=None)

    candidates = (*index.with_clue(_given(prompt)), *near)
    calls = {each: call for each in candidates if (call := fitting_tool(each))}
    found = best_of(
        list(calls),
        lambda each: prompt in calls[each].given,
        lambda each: not calls[each].is_taken,
        lambda each: each in near,
    )
    if found is None:
        return None
    index.forget(found, _clues_of(found))
    calls[found].is_taken = True
    index.note(found, _clues_of(found), findable=True)
    return Asking(found, calls[found])


def agent_for(role: Role | None, asking: Asking | None) -> Agent | None:
    """A block names the agent, unless it was that agent's own tool call that asked."""
    if asking is None:
        return _agent_of(role, None, None) if role else None
    conversation, call = asking
    if role and not (role.agent and any(e.agent is role.agent for e in conversation.lineage())):
        return _agent_of(role, conversation.agent, call.id)
    return Agent.new(call.name, conversation.agent, call.id)


def _agent_of(role: Role, parent: Agent | None, tool_call: str | None) -> Agent:
    if role.agent is None:
        # An outer block that has made no call yet cannot be shown, and is passed over.
        outer = role.outer
        while outer and not outer.agent:
            outer = outer.outer
        role.agent = Agent.new(role.name, parent or (outer.agent if outer else None), tool_call)
    return role.agent


def _is_quoted(call: OpenTool, prompt: str) -> bool:
    return any(len(start) >= _SHORTEST_QUOTE and quotes(prompt, start) for start in call.starts)


def _agent_name(call: StreamedToolCall) -> str:
    named = map(as_text, map(as_object(call.arguments).get, _NAMING_ARGUMENTS))
    return next((name for name in named if 0 < len(name) <= _LONGEST_NAME), call.name)


def _given(text: Clue) -> Clue:
    return hash(("given", text))


def _clues_of(conversation: Conversation) -> list[Clue]:
    free = (call for call in conversation.open_tools if not call.is_taken)
    return list({_given(text) for call in free for text in call.given})
