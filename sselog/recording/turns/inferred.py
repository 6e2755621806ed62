"""In a session that logs no prompts: which calls only serve another's prompt, and open no turn.

One is a fallback. The rest are unstreamed: an embedding, a call made while the middleware serves a
request, and a call without tools that quotes a streamed prompt beside it, or whose task has a tool
call open.

A wrong guess here would hide a person's prompt, so each rule needs the same task or session, the
same tags, and a sign in the request itself.
"""

from sselog.events.sessions import TurnRef
from sselog.protocol.evidence import Evidence, quotes, start_of, text_clue
from sselog.recording.turns.caller import Ahead, Caller
from sselog.recording.turns.conversations import DEEPEST, Conversation, Index
from sselog.recording.turns.fallbacks import take_failure

_AHEAD_FOR = 60.0
TEXT_KEPT = 4096
_LEAST_INSTRUCTION = 16  # what a side call's prompt has beside the one that it quotes


def served_by(index: Index, request: Evidence, caller: Caller, now: float) -> Conversation | None:
    """The earlier conversation that this call works for."""
    if (last := caller.recent.last) is None:
        return None
    root, in_tools = last.root, [each for each in caller.near() if each.is_in_a_tool(now)]
    is_in_a_chosen_tool = any(each.chooses_tools for each in in_tools)
    is_anothers = caller.is_someone_else and not is_in_a_chosen_tool
    if caller.role:
        has_no_parent = root.agent not in (None, caller.role.agent)
        return None if is_anothers or has_no_parent else last
    if request.is_embedding:
        return last if in_tools and not is_anothers else None
    if request.prompt is None:
        return None if began_elsewhere(request, caller) else last
    if not caller.is_someone_else and (failed := take_failure(index, request, caller, now)):
        return failed
    if not request.may_be_a_side_call or caller.is_someone_else:
        return None
    if is_in_a_chosen_tool and root.chooses_tools and request.is_first:
        return caller.trail.last
    is_the_same = root.prompt == text_clue(request.prompt)
    is_about_it = is_the_same and root.instructions != request.instructions
    is_about_it |= request.is_first and _wraps(request.prompt, root.start)
    return last if root.streamed and is_about_it else None


def cause_behind(served: Conversation) -> Conversation:
    """A call stays in an open tool's reach, but a row of such calls makes no long chain."""
    return next((each for each in [*served.lineage()][-DEEPEST:] if each.open_tools), served.root)


def began_elsewhere(request: Evidence, caller: Caller) -> bool:
    """For a request with no prompt and no conversation here: whether it goes on from an answer."""
    return bool(request.follows) and not (caller.served and caller.served.has_prompt)


def served_turn_of(request: Evidence, caller: Caller) -> TurnRef | None:
    """A request that the host serves has one prompt, which it may relay or make side calls for."""
    served = caller.served
    if not (served and served.has_prompt and served.ref and served.ref.session is caller.session):
        return None
    is_relayed = request.prompt is not None and served.inferred == text_clue(request.prompt)
    return served.ref if is_relayed or not request.streamed else None


def reserve_turn(caller: Caller, now: float) -> TurnRef:
    """For a call such as an embedding, whose prompt is most likely still to come."""
    trail = caller.recent
    if (ahead := _still(trail.ahead, caller, now)) and ahead.is_an_aside:
        return ahead.ref
    reserved = _still(trail.reserved, caller, now)
    ref = reserved.ref if reserved else caller.session.reserve_turn()
    trail.reserved = Ahead(ref, now)
    return ref


def note_opened(
    conversation: Conversation, request: Evidence, caller: Caller, now: float
) -> Ahead | None:
    """Remembers a turn whose call may turn out to have come ahead of the real prompt."""
    trail, earlier = caller.recent, caller.recent.last
    follows_a_stream = bool(earlier and (earlier.root.streamed or _is_aside(trail.ahead)))
    trail.ahead = trail.reserved = None
    if request.may_be_a_side_call or conversation.agent:
        text, is_agents = (request.prompt or "")[:TEXT_KEPT], conversation.agent is not None
        is_an_aside = follows_a_stream and not is_agents
        trail.ahead = Ahead(
            conversation.ref, now, text, request.instructions, is_agents, is_an_aside
        )
    return trail.ahead


def turn_to_take(prompt: str, request: Evidence | None, caller: Caller, now: float) -> Ahead | None:
    """The turn that was opened ahead of a prompt: a logged one, or that of `request`."""
    ahead = _still(caller.recent.ahead, caller, now)
    if ahead and (request is None or request.streamed or ahead.is_agents):
        in_this_request = caller.served and caller.served.ref is ahead.ref
        is_the_same = ahead.text == prompt and (
            request is None or ahead.is_agents or request.instructions != ahead.instructions
        )
        if in_this_request or is_the_same or _wraps(ahead.text, start_of(prompt)):
            return ahead
    return _still(caller.recent.reserved, caller, now)


def _still(ahead: Ahead | None, caller: Caller, now: float) -> Ahead | None:
    if ahead is None or caller.is_someone_else or not caller.session.has(ahead.ref.turn):
        return None
    return ahead if caller.served or now - ahead.at <= _AHEAD_FOR else None


def _is_aside(ahead: Ahead | None) -> bool:
    return ahead is not None and ahead.is_an_aside


def _wraps(text: str, start: str) -> bool:
    return len(text) >= len(start) + _LEAST_INSTRUCTION and quotes(text, start)
