"""Places the calls of a client that says what each one is, as a coding agent does."""

from sselog.protocol.evidence import Digest, text_digest
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.recording.turns.conversations import Conversation, Index
from sselog.recording.turns.history import has_failed
from sselog.recording.turns.incoming import IncomingCall, Join, Open, Placement, Reserve


def turn_named_by_agent(call: IncomingCall) -> Placement | None:
    """What a person typed opens a turn. Any other call is in the turn it names, or the latest."""
    hints = call.hints
    if hints is None:
        return None
    if call.earlier:
        return Join(call.earlier.ref)
    if hints.prompt is not None and not (hints.is_side or hints.agent):
        return Open()
    main = _of_turn(call.index, hints.turn) or latest_of(call.index, None)
    if main is None or hints.precedes_prompt:
        return Reserve()
    return Join.for_work_on(main)


def continued_by(index: Index, hints: AgentHints) -> Conversation | None:
    """Return the conversation that a main call or a sub-agent's call goes on from."""
    latest, named = latest_of(index, hints.agent), _of_turn(index, hints.turn)
    if hints.agent:
        main = named or latest_of(index, None)
        is_in_this_turn = latest and main and latest.ref.turn is main.ref.turn
        return latest if is_in_this_turn or hints.prompt is None else None
    if named or hints.prompt is None:
        return named or latest
    is_sent_again = latest and latest.prompt == text_digest(hints.prompt) and has_failed(latest)
    return latest if is_sent_again and hints.turn is None else None


def latest_of(index: Index, agent: SubAgent | None) -> Conversation | None:
    """Return the latest conversation of a sub-agent, or of the main agent."""
    return next(iter(index.with_fact(_is_latest_of(agent))), None)


def note_request(index: Index, conversation: Conversation, hints: AgentHints) -> None:
    if hints.is_side:
        return
    if earlier := latest_of(index, hints.agent):
        index.forget(earlier, [_is_latest_of(hints.agent)])
    index.note(conversation, [_is_latest_of(hints.agent)], findable=True)
    if hints.turn and not hints.agent:
        index.note(conversation, [_is_main_in(hints.turn)], findable=True)


def _of_turn(index: Index, turn: str | None) -> Conversation | None:
    return next(iter(index.with_fact(_is_main_in(turn))), None)


def _is_latest_of(agent: SubAgent | None) -> Digest:
    return hash(("latest", agent and agent.id))


def _is_main_in(turn: str | None) -> Digest:
    return hash(("turn", turn))
