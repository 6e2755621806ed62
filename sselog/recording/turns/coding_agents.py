"""Places the calls of a client that says what each one is, as a coding agent does."""

from sselog.protocol.evidence import Digest, text_digest
from sselog.protocol.hints import AgentHints, SubAgent
from sselog.recording.turns.conversations import Conversation, ConversationIndex
from sselog.recording.turns.history import has_failed
from sselog.recording.turns.incoming import IncomingCall, Join, Open, Placement, Reserve

_HAS_JUST_STOOD_APART = hash("no other work has come since this command")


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


def continued_by(index: ConversationIndex, hints: AgentHints) -> Conversation | None:
    """Return the conversation that a main call or a sub-agent's call goes on from."""
    if hints.stands_apart:
        return _first_try_of_command(index, hints)
    if hints.agent:
        return _continued_by_sub_agent(index, hints)
    if named := _of_turn(index, hints.turn):
        return named
    latest = latest_of(index, None)
    if latest is None or hints.prompt is None:
        return latest
    is_sent_again = latest.prompt == text_digest(hints.prompt) and has_failed(latest)
    return latest if is_sent_again and hints.turn is None else None


def _first_try_of_command(index: ConversationIndex, hints: AgentHints) -> Conversation | None:
    """Return the conversation of a command such as /compact, if this call tries it again."""
    prompt = text_digest(hints.prompt or "")
    commands = index.with_fact(_HAS_JUST_STOOD_APART)
    return next((command for command in commands if command.prompt == prompt), None)


def _continued_by_sub_agent(index: ConversationIndex, hints: AgentHints) -> Conversation | None:
    """Return the sub-agent's latest conversation, unless it has a new task in a later turn."""
    latest = latest_of(index, hints.agent)
    if latest is None or hints.prompt is None:
        return latest
    main = _of_turn(index, hints.turn) or latest_of(index, None)
    is_in_this_turn = main is not None and latest.ref.turn is main.ref.turn
    return latest if is_in_this_turn else None


def latest_of(index: ConversationIndex, agent: SubAgent | None) -> Conversation | None:
    """Return the latest conversation of a sub-agent, or of the main agent."""
    return next(iter(index.with_fact(_is_latest_of(agent))), None)


def interrupted_before(call: IncomingCall) -> Conversation | None:
    """Return the work that the person stopped. An agent tells of that only with the next prompt."""
    if not (call.hints and call.hints.follows_an_interrupt) or call.earlier:
        return None
    latest = latest_of(call.index, None)
    # It goes on telling until a call is answered, so what it tells may be about an older turn.
    return latest if latest and not has_failed(latest) else None


def typed_meanwhile(call: IncomingCall) -> list[str]:
    """Return the person's messages in this call that are no turn's prompt, and are new."""
    if call.hints is None or call.is_retry:
        return []
    typed = list(call.hints.typed)
    if call.earlier is None and typed[-1:] == [call.hints.prompt]:
        typed.pop()
    # A prompt that has had no answer is sent again, after any older ones.
    before = call.earlier or latest_of(call.index, None)
    digests = list(map(text_digest, typed))
    if before and before.prompt in digests:
        return typed[digests.index(before.prompt) + 1 :]
    return typed


def note_request(index: ConversationIndex, conversation: Conversation, hints: AgentHints) -> None:
    """Note the conversation as its agent's latest, and as the main one of the turn it names."""
    if hints.is_side:
        return
    if not hints.agent:
        for command in index.with_fact(_HAS_JUST_STOOD_APART):
            index.forget(command, [_HAS_JUST_STOOD_APART])
    if hints.stands_apart:
        index.note(conversation, [_HAS_JUST_STOOD_APART], findable=True)
        return
    if earlier := latest_of(index, hints.agent):
        index.forget(earlier, [_is_latest_of(hints.agent)])
    index.note(conversation, [_is_latest_of(hints.agent)], findable=True)
    if hints.turn and not hints.agent:
        index.note(conversation, [_is_main_in(hints.turn)], findable=True)


def _of_turn(index: ConversationIndex, turn: str | None) -> Conversation | None:
    return next(iter(index.with_fact(_is_main_in(turn))), None)


def _is_latest_of(agent: SubAgent | None) -> Digest:
    return hash(("latest", agent and agent.id))


def _is_main_in(turn: str | None) -> Digest:
    return hash(("turn", turn))
