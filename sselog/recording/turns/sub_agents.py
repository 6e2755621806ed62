"""Which calls are a sub-agent's: those in an agent's block, and those that a tool call asked for.

A request is a tool call's sub-agent if its prompt is a text in that call's arguments, and the
call's result has not been sent yet. In the task that got the tool call, it may also quote the text.
"""

from sselog.protocol.answer import Call
from sselog.protocol.dialects.base import as_object, as_text
from sselog.protocol.evidence import Clue, Evidence, text_clue, texts_given_in
from sselog.recording.turns.caller import Caller, Role
from sselog.recording.turns.conversations import (
    QUOTED,
    Agent,
    Conversation,
    Index,
    OpenCall,
    best_of,
)

_OPEN_FOR = 3600.0  # a tool call that is only a way to answer in JSON never gets a result
_NAMING_ARGUMENTS = ("subagent_type", "agent_type", "agent_name", "agent")
_SHORTEST_QUOTE = 8


def open_calls(index: Index, conversation: Conversation, calls: list[Call]) -> None:
    """They take the place of those that the conversation had."""
    index.forget(conversation, _clues_of(conversation))
    conversation.open_calls = tuple(
        OpenCall(call.id, _agent_name(call), texts_given_in(call)) for call in calls
    )
    index.note(conversation, _clues_of(conversation), findable=True)


def asking_for(
    index: Index, request: Evidence, caller: Caller, now: float
) -> tuple[Conversation, OpenCall] | None:
    """The open tool call that gave this request its prompt."""
    if request.prompt is None or not request.is_new:
        return None
    prompt, near = text_clue(request.prompt), caller.trail.last
    lineage, served = [*near.lineage()] if near else [], caller.served and caller.served.id

    def calls_of(each: Conversation) -> list[OpenCall]:
        is_twin = each.prompt == prompt and request.setup in each.clues  # someone else asks too
        is_elsewhere = served and each.served and served != each.served
        if is_twin or is_elsewhere or now - each.used > _OPEN_FOR:
            return []
        given = [call for call in each.open_calls if prompt in call.given]
        if each not in lineage:
            return [call for call in given if request.is_first and not call.is_taken]
        text = request.prompt or ""
        quoted = [c for c in each.open_calls if any(quotes(text, s) for s in c.starts)]
        return sorted(given or (quoted if request.is_first else []), key=lambda c: c.is_taken)

    found = [each for each in (*index.with_clue(_given(prompt)), *lineage) if calls_of(each)]
    conversation = best_of(
        found,
        lambda each: prompt in calls_of(each)[0].given,
        lambda each: not calls_of(each)[0].is_taken,
        lambda each: each in lineage,
    )
    return (conversation, calls_of(conversation)[0]) if conversation else None


def agent_for(role: Role | None, asking: tuple[Conversation, OpenCall] | None) -> Agent | None:
    """A block names the agent, unless it was that agent's own tool call that asked."""
    if asking is None:
        return _agent_of(role, None, None) if role else None
    conversation, call = asking
    call.is_taken = True
    if role and not (role.agent and any(e.agent is role.agent for e in conversation.lineage())):
        return _agent_of(role, conversation.agent, call.id)
    return Agent.new(call.name, conversation.agent, call.id)


def quotes(text: str, start: str) -> bool:
    """Whether a text holds the start of another, and not as the beginning of a longer word."""
    at = text.find(start) if len(start) >= _SHORTEST_QUOTE else -1
    following = text[at + len(start) : at + len(start) + 1]
    return at >= 0 and (len(start) >= QUOTED or not following.isalnum())


def _agent_of(role: Role, parent: Agent | None, tool_call: str | None) -> Agent:
    if role.agent is None:
        # An outer block that has made no call yet cannot be shown, and is passed over.
        outer = role.outer
        while outer and not outer.agent:
            outer = outer.outer
        role.agent = Agent.new(role.name, parent or (outer.agent if outer else None), tool_call)
    return role.agent


def _agent_name(call: Call) -> str:
    named = map(as_text, map(as_object(call.arguments).get, _NAMING_ARGUMENTS))
    return next(filter(None, named), call.name)[:64]


def _given(text: Clue) -> Clue:
    return hash(("given", text))


def _clues_of(conversation: Conversation) -> list[Clue]:
    return [_given(text) for call in conversation.open_calls for text in call.given]
