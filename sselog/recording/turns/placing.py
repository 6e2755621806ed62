"""Asks the rules where a call goes, carries out their answer, and remembers the call."""

from math import inf
from typing import Any, NamedTuple

from sselog.events.event import Event, wrap
from sselog.events.sessions import TurnRef
from sselog.format import INTERRUPTED, MAIN, SIDE, SUB_AGENT, USER_MESSAGE
from sselog.protocol.evidence import Digest, Evidence, text_digest
from sselog.protocol.hints import AgentHints
from sselog.protocol.summary import StreamSummary
from sselog.recording.sequencer import Sequencer
from sselog.recording.turns import coding_agents, history, logged, sub_agents, web_requests
from sselog.recording.turns.caller import Caller, ProvisionalTurn
from sselog.recording.turns.conversations import DEEPEST, Agent, Conversation, Conversations
from sselog.recording.turns.guesses import still_waiting
from sselog.recording.turns.incoming import IncomingCall, Join, Open, OpenEmpty, Placement, Reserve
from sselog.recording.turns.links import look_up_links
from sselog.recording.turns.rules import RULES

TEXT_KEPT = 4096  # of a prompt whose turn a later one may take over
_MOST_NUMBERED = 64


class Placed(NamedTuple):
    """A stream's conversation, and what `sselog.stream_start` says of how it got there."""

    conversation: Conversation
    placed_by: str | None = None
    evidence: dict[str, Any] | None = None
    typed: list[str] | None = None  # what the person wrote while a coding agent was working


class Placer:
    """Places the calls of one process in their turns."""

    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer, self.conversations = sequencer, Conversations()

    def place_call(
        self,
        request: Evidence,
        hints: AgentHints | None,
        caller: Caller,
        asked_in: TurnRef,
        *,
        names_its_turn: bool,
    ) -> Placed:
        """Give a request its turn and its conversation, and write its prompt if that is new."""
        caller.arrive_in(asked_in.session)
        if hints:  # A coding agent knows better than the messages which text is the prompt.
            request = request._replace(
                prompt=hints.prompt, is_new=True, is_first=True, attempt=None
            )
        index, now = self.conversations.index_of(asked_in.session), self._sequencer.inbox.now
        call = IncomingCall(request, hints, caller, asked_in, names_its_turn, index, now)
        look_up_links(call)
        if interrupted := coding_agents.interrupted_before(call):
            self._sequencer.write_own(INTERRUPTED, {}, interrupted.ref)
        typed = coding_agents.typed_meanwhile(call)

        placed_by, placement = _ask_the_rules(call)
        ref = self._carry_out(placement, call)

        asks_again = False
        if call.earlier and call.earlier.ref.turn is ref.turn:
            conversation = call.earlier
            conversation.ref = ref
        else:
            conversation = self._begin_conversation(call, placement, ref)
            if answered := _conversation_replied_to(call, conversation):
                conversation.id = answered.id
                asks_again = web_requests.asks_again(call, answered)
        conversation.attempt = call.attempt_number()
        self._remember(call, conversation, placement)
        evidence = _evidence_for_readers(call, ref, asks_again=asks_again)
        return Placed(conversation, placed_by, evidence, typed)

    def place_other(self, caller: Caller, asked_in: TurnRef, *, names_its_turn: bool) -> Placed:
        """Place a stream whose request is not known, such as one from `rec.stream`."""
        caller.arrive_in(asked_in.session)
        ref = asked_in if names_its_turn else turn_of_task(caller) or asked_in
        other = Conversation.about(None, ref)
        if caller.side_block:
            other.purpose = SIDE
        elif caller.agent_block:
            other.purpose, other.agent = SUB_AGENT, sub_agents.agent_for(caller.agent_block, None)
        return Placed(other)

    def note_answer(self, conversation: Conversation, summary: StreamSummary) -> None:
        """Remember an answer's ids and tool calls, by which later requests find their turn."""
        tools = summary.tool_calls
        is_waiting = bool(tools) or not summary.interpreter.dialect.ended
        index = self.conversations.keep(conversation, waiting=is_waiting)
        conversation.used = self._sequencer.inbox.now
        history.note_answer(index, conversation, summary)
        sub_agents.note_tools(index, conversation, tools, keeps_text=self._keeps_text(conversation))

    def note_failure(self, conversation: Conversation, body: Digest) -> None:
        """Remember that a request failed, so that sending it again counts as a retry."""
        history.note_failure(
            self.conversations.keep(conversation, waiting=True), conversation, body
        )

    def _carry_out(self, placement: Placement, call: IncomingCall) -> TurnRef:
        match placement:
            case Join(ref):
                return ref
            case Open():
                return self._write_prompt(placement, call)
            case Reserve():
                return _reserve_turn(call)
            case OpenEmpty() if call.caller.request_key:
                return call.caller.session.reserve_turn()
            case OpenEmpty():
                return call.caller.session.open_turn(None, None)

    def _write_prompt(self, placement: Open, call: IncomingCall) -> TurnRef:
        """Write the call's prompt as a user message, and return the turn that it opens."""
        caller, session, recent = call.caller, call.caller.session, call.caller.recent
        prompt = placement.words or call.request.prompt or ""
        ref = placement.ref or _reserved_turn(call)
        if call.hints and call.hints.folder:
            session.cwd = call.hints.folder

        current, provisional = session.current, recent.provisional
        if provisional and (provisional.ref, provisional.text) == (ref, prompt):
            # The call before sent the same text, so the message is in the file already.
            ref = session.open_turn(provisional.ref.turn.id, provisional.ref.hash)
        else:
            data = wrap(USER_MESSAGE, {"message": prompt, "source": "request"})
            message = Event(USER_MESSAGE, data, session.sid)
            message.turn_id = ref.turn.id if ref else None
            ref = self._sequencer.write_message(message)

        caller.memory.unechoed_prompt = text_digest(prompt)
        recent.provisional, recent.reserved = _as_provisional(call, ref), None
        if recent.provisional and recent.provisional.follows_a_stream:
            session.current = current  # The program's own events are still about the streamed turn.
        return ref

    def _begin_conversation(
        self, call: IncomingCall, placement: Placement, ref: TurnRef
    ) -> Conversation:
        conversation = Conversation.about(call.request.prompt, ref)
        conversation.is_a_coding_agents = call.hints is not None
        if call.earlier:  # The program has moved the loop to another turn.
            conversation.purpose, conversation.agent = call.earlier.purpose, call.earlier.agent
            return conversation
        if isinstance(placement, Join):
            conversation.works_for = placement.works_for or _work_in_hand(call.caller, ref)
        if call.asked_by and call.asked_by.conversation.ref.turn is not ref.turn:
            call.asked_by = None
        if call.asked_by:
            sub_agents.note_taken(call.index, call.asked_by)
            conversation.works_for = call.asked_by.conversation
        conversation.agent = None if call.is_side_work else self._agent_of(call, conversation)
        conversation.purpose = _purpose_of(call, conversation, placement)
        return conversation

    def _agent_of(self, call: IncomingCall, conversation: Conversation) -> Agent | None:
        """Return the sub-agent that makes the call, or None for the main agent."""
        if call.hints is None:
            return sub_agents.agent_for(call.caller.agent_block, call.asked_by)
        agent = call.hints.agent
        if agent is None:
            return None
        name = agent.name if self._keeps_text(conversation) else None
        if call.asked_by is None:
            return Agent(agent.id, name or "sub-agent", agent.parent, None)
        tool = call.asked_by.call
        return Agent(agent.id, name or tool.name, agent.parent, tool.id)

    def _remember(self, call: IncomingCall, conversation: Conversation, placed: Placement) -> None:
        """Note everything by which a later call can be linked to this one."""
        caller, index = call.caller, self.conversations.keep(conversation, waiting=True)
        if call.earlier and not call.is_retry:  # Its tools' results have come.
            sub_agents.note_tools(index, call.earlier, [], keeps_text=False)
        history.note_request(index, conversation, call)
        web_requests.note_call(call, conversation)
        if call.hints:
            coding_agents.note_request(index, conversation, call.hints)
        if call.request.prompt is not None and conversation.works_for:
            logged.note_call_for(index, conversation.root)
        turn_has_begun = call.hints or not isinstance(placed, Reserve)
        if turn_has_begun:
            caller.note(conversation)
        if isinstance(placed, Open) or call.earlier:
            _note_prompt_of_served_request(call, conversation.ref)

    def _keeps_text(self, conversation: Conversation) -> bool:
        policy = self._sequencer.policies.of(conversation.ref.session.sid)
        return policy is None or policy.keeps_text


def turn_of_task(caller: Caller) -> TurnRef | None:
    """Return the turn that the calling code is in, where that may not be its session's current."""
    if web_request := web_requests.known_request(caller):
        return web_request.ref
    last = caller.own.conversation
    if last and caller.memory.is_shared and last.root.prompt is not None:
        return None if caller.memory.logs_prompts else last.ref
    return None


def _ask_the_rules(call: IncomingCall) -> tuple[str, Placement]:
    answers = ((rule.placed_by, rule.place(call)) for rule in RULES)
    return next((placed_by, placement) for placed_by, placement in answers if placement)


def _reserved_turn(call: IncomingCall) -> TurnRef | None:
    """Return the turn that earlier side calls have reserved for this call's prompt."""
    if call.caller.request_key is not None:  # A web request finds its turn by its key.
        return None
    reserved = still_waiting(call.caller.recent.reserved, call.caller, call.now)
    return reserved.ref if reserved else None


def _reserve_turn(call: IncomingCall) -> TurnRef:
    """Return the turn that the next prompt will take, for a call that has come ahead of it."""
    caller, recent = call.caller, call.caller.recent
    if caller.side_block:
        recent.early_side_work |= {caller.side_block.name}
    provisional = still_waiting(recent.provisional, caller, call.now)
    if provisional and provisional.follows_a_stream:
        return provisional.ref
    reserved = still_waiting(recent.reserved, caller, call.now)
    ref = reserved.ref if reserved else caller.session.reserve_turn()
    # At a coding agent's prompt, the person may take any time to write.
    recent.reserved = ProvisionalTurn(ref, inf if call.hints else call.now)
    caller.own.tags = caller.tags
    return ref


def _note_prompt_of_served_request(call: IncomingCall, ref: TurnRef) -> None:
    """Take the call's prompt as that of the request being served, unless that has a better one."""
    served, prompt = call.caller.served, call.request.prompt
    if served is None or prompt is None:
        return
    if not (served.has_prompt or call.caller.memory.logs_prompts):
        served.note_inferred_prompt(text_digest(prompt), ref)


def _as_provisional(call: IncomingCall, ref: TurnRef) -> ProvisionalTurn | None:
    """Describe a new turn whose call may turn out to have come ahead of the real prompt."""
    is_a_sub_agents = call.caller.agent_block is not None
    if call.caller.request_key or not (call.request.is_plain or is_a_sub_agents):
        return None
    return ProvisionalTurn(
        ref,
        call.now,
        text=(call.request.prompt or "")[:TEXT_KEPT],
        instructions=call.request.instructions,
        is_a_sub_agents=is_a_sub_agents,
        follows_a_stream=not is_a_sub_agents and _follows_a_stream(call.caller),
    )


def _follows_a_stream(caller: Caller) -> bool:
    """Return whether the last prompt was streamed, not counting provisional ones since."""
    last, provisional = caller.recent.conversation, caller.recent.provisional
    if last and last.root.streamed:
        return True
    return provisional is not None and provisional.follows_a_stream


def _work_in_hand(caller: Caller, ref: TurnRef) -> Conversation | None:
    """Return the nearest conversation with an open tool, or else the one that began the turn.

    A call stays in an open tool's reach, but a row of such calls makes no long chain.
    """
    lasts = (caller.own.conversation, caller.recent.conversation)
    last = next((each for each in lasts if each and each.ref.turn is ref.turn), None)
    if last is None:
        return None
    return next((each for each in [*last.lineage()][-DEEPEST:] if each.open_tools), last.root)


def _purpose_of(call: IncomingCall, conversation: Conversation, placed: Placement) -> str | None:
    """Return the purpose of a new conversation, or None where only the whole turn can tell."""
    if call.is_side_work:
        return SIDE
    if conversation.agent:
        return SUB_AGENT
    if call.hints:
        return MAIN
    # The first call of a web request is often a check.
    if call.prompt is None or (call.caller.request_key and not call.caller.memory.logs_prompts):
        return None
    sends_the_prompt = conversation.works_for and conversation.root.prompt == call.prompt
    return MAIN if isinstance(placed, Open) or sends_the_prompt else None


def _conversation_replied_to(call: IncomingCall, new: Conversation) -> Conversation | None:
    """Return the conversation in this turn to whose answer the program has added a message."""
    last = call.follows_on or call.caller.recent.conversation
    if last is None or last.ref.turn is not new.ref.turn:
        return None
    if call.request.asks_for_a_title:
        return None
    replies_to_it = call.follows_on or last.history == call.request.history_before
    is_the_same_work = last.agent is new.agent and last.setup == call.request.setup
    return last if replies_to_it and is_the_same_work else None


def _evidence_for_readers(call: IncomingCall, ref: TurnRef, *, asks_again: bool) -> dict[str, Any]:
    """Return what a reader needs to judge the call's purpose, even in a log without text."""
    request, caller = call.request, call.caller
    evidence: dict[str, Any] = {"task": _number_in(ref, caller.task)}
    if call.prompt is not None:
        evidence["prompt"] = _number_in(ref, call.prompt)
        evidence["instructions"] = _number_in(ref, request.instructions)
    evidence |= {
        "asks_for_json": request.asks_for_json,
        "asks_for_title": request.asks_for_a_title,
        "asks_again": asks_again,
        "warm_up": call.hints and call.hints.is_a_warm_up,
        "side": caller.side_block and caller.side_block.name,
    }
    return {key: value for key, value in evidence.items() if value}


def _number_in(ref: TurnRef, fact: int) -> int | None:
    """Number a turn's facts as they come. That shows which are equal, and gives nothing away."""
    turn = ref.turn
    if fact not in turn.facts and len(turn.facts) < _MOST_NUMBERED:
        turn.facts = (*turn.facts, fact)
    return turn.facts.index(fact) + 1 if fact in turn.facts else None
