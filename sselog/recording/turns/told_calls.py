"""Places the calls of a client that says what each one is, as a coding agent does.

- A call goes on from the conversation of its turn's id. Without one, it goes on from its agent's
  latest, unless it brings a new prompt.
- A sub-agent and a side call are in the turn that they name, or else in the latest.
- A side call that comes before its prompt reserves that prompt's turn.
"""

from math import inf

from sselog.protocol.evidence import Clue, Evidence, text_clue
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.recording.turns import continuing, sub_agents
from sselog.recording.turns.caller import Ahead, Caller
from sselog.recording.turns.conversations import Agent, Conversation, Index


def continued_by(index: Index, told: AgentHints) -> Conversation | None:
    latest, named = _with(index, _latest_of(told.agent)), _with(index, _turn(told.turn))
    if told.agent:
        main = named or _with(index, _latest_of(None))
        is_in_this_turn = latest and main and latest.ref.turn is main.ref.turn
        return latest if is_in_this_turn or told.prompt is None else None
    if named or told.prompt is None:
        return named or latest
    is_resent = latest and latest.prompt == text_clue(told.prompt) and continuing.has_failed(latest)
    return latest if is_resent and told.turn is None else None


def serve(index: Index, conversation: Conversation, told: AgentHints, caller: Caller) -> None:
    """Puts a conversation that has no prompt of a person's in the turn that it works for."""
    cause = _with(index, _turn(told.turn)) or _with(index, _latest_of(None))
    if cause and not told.precedes_prompt:
        conversation.cause, conversation.ref = cause, cause.ref
    else:
        trail = caller.recent  # and the person may take any time to write the prompt
        trail.reserved = trail.reserved or Ahead(caller.session.reserve_turn(), inf)
        conversation.ref = trail.reserved.ref


def agent_for(index: Index, request: Evidence, told: SubAgent, caller: Caller, now: float) -> Agent:
    """With the tool call that started it, if that can be found."""
    parent = SubAgent(told.parent) if told.parent else None
    caller.trail.last = _with(index, _latest_of(parent))
    asking = sub_agents.take_tool(index, request, caller, now)
    name = told.name or (asking.call.name if asking else "sub-agent")
    return Agent(told.id, name, told.parent, asking.call.id if asking else None)


def note_request(index: Index, conversation: Conversation, told: AgentHints) -> None:
    if told.is_side:
        return
    clues = [_latest_of(told.agent)]
    if told.turn and not told.agent:
        clues.append(_turn(told.turn))
    if (earlier := _with(index, clues[0])) is not None:
        index.forget(earlier, clues[:1])
    index.note(conversation, clues, findable=True)


def _with(index: Index, clue: Clue) -> Conversation | None:
    return next(iter(index.with_clue(clue)), None)


def _latest_of(agent: SubAgent | None) -> Clue:
    return hash(("latest", agent and agent.id))


def _turn(turn: str | None) -> Clue:
    return hash(("turn", turn))
