"""Decides which turn a stream belongs to, and when a message opens a new one.

- A retry, a tool's result and any other request that goes on from an answer return to its turn
  (`continuing`).
- A sub-agent's calls are in the turn that it works for (`sub_agents`).
- In a session that logs its prompts, any other request is in the turn of one of them (`logged`).
- In any other session, a request's new user text opens a turn, unless the call only serves another
  prompt, as an embedding or a title does (`inferred`).
- What a coding agent says about its own call counts above all of that (`told_calls`).
- A user message inside a stream opens a turn, unless it repeats one that was just logged.
- A served stream follows the messages of its own request.

Only the drain calls these methods.
"""

from typing import NamedTuple

from sselog.events.event import Event, wrap
from sselog.events.sessions import TurnRef
from sselog.format import USER_MESSAGE
from sselog.protocol.evidence import Clue, Evidence, text_clue
from sselog.protocol.hints import AgentHints
from sselog.protocol.summary import StreamSummary
from sselog.recording.sequencer import Sequencer
from sselog.recording.served import ServedRequest
from sselog.recording.turns import continuing, inferred, logged, sub_agents, told_calls
from sselog.recording.turns.caller import Caller, SessionMemory
from sselog.recording.turns.conversations import Conversation, Conversations, Index

MAIN, SUB_AGENT, SIDE = "main", "sub-agent", "side"


class LoggedPrompt(NamedTuple):
    """All that the rules need of its text, which may be far larger than what the inbox counts."""

    identity: Clue
    start: str

    @classmethod
    def of(cls, text: str) -> "LoggedPrompt":
        return cls(text_clue(text), text[: inferred.TEXT_KEPT + 1])


class TurnRules:
    """The rules, and what they remember."""

    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer, self._conversations = sequencer, Conversations()

    def log_message(self, message: Event, given: LoggedPrompt, caller: Caller) -> TurnRef:
        """A user message that the program logged. `given` is from before any redaction or cut."""
        (identity, text), served, now = given, caller.served, self._sequencer.inbox.now
        caller.arrive_in(self._sequencer.sessions.use(message.sid, now, message.cwd))
        if ahead := inferred.turn_to_take(text, None, caller, now):
            message.turn_id = message.turn_id or ahead.ref.turn.id
        if served and served.ref and (served.inferred, served.sid) == (identity, message.sid):
            message.turn_id, served.inferred = message.turn_id or served.ref.turn.id, None
        ref = self._sequencer.write_message(message)
        memory, prompt = SessionMemory.of(ref.session), Conversation(ref, text)
        prompt.prompt = identity
        memory.logs_prompts, memory.unechoed, memory.logged = True, identity, prompt
        caller.recent.ahead = caller.recent.reserved = None
        logged.note_prompt(self._conversations.keep(prompt, waiting=False), prompt, caller)
        caller.note(prompt)
        if served:
            served.note_prompt(identity, ref)
        return ref

    def stream_message(self, message: Event, ref: TurnRef, served: ServedRequest | None) -> TurnRef:
        """A user message inside a stream. Returns where the stream goes on."""
        memory, identity = SessionMemory.of(ref.session), text_clue(message.message)
        echoed = served.take_echo(identity) if served else None
        if not echoed and memory.unechoed == identity:
            echoed = ref.session.current
        memory.logs_prompts, memory.unechoed = True, None
        if echoed:
            self._sequencer.write(message, echoed, essential=True)
        ref = echoed or self._sequencer.write_message(message)
        if served:
            served.ref, served.has_prompt, served.echoes = ref, True, True
        return ref

    def place_other(self, ref: TurnRef, turn_id: str | None, caller: Caller) -> Conversation:
        """A stream whose request is not known, and that was asked for in `ref`."""
        caller.arrive_in(ref.session)
        memory, last = SessionMemory.of(ref.session), caller.trail.last
        if last and turn_id is None and memory.is_shared and not memory.logs_prompts:
            ref = last.ref if last.root.prompt is not None else ref
        other = Conversation(ref, None)
        other.agent = sub_agents.agent_for(caller.role, None)
        other.purpose = SUB_AGENT if other.agent else None
        return other

    def place_call(
        self, request: Evidence, ref: TurnRef, turn_id: str | None, caller: Caller
    ) -> Conversation:
        """The conversation of a request that was made in `ref`, with its attempt counted."""
        caller.arrive_in(ref.session)
        index, memory = self._conversations.index_of(ref.session), SessionMemory.of(ref.session)
        retried = None
        if not logged.just_logged(caller) or (request.attempt or 1) > 1:
            retried = continuing.retried_by(index, request, caller, is_shared=memory.is_shared)
        found = retried or continuing.continued_by(index, request, caller)
        if found and not retried:
            sub_agents.note_tools(index, found, [])
        if found and (retried or not request.is_new or _is_still_at_work(found, caller)):
            conversation = _return_to(found, ref, turn_id, caller)
        else:
            conversation = self._begin(index, request, ref, turn_id, caller)
        conversation.attempt = request.attempt or (retried.attempt + 1 if retried else 1)
        self._note_request(conversation, request, caller)
        return conversation

    def place_told(
        self, request: Evidence, told: AgentHints, ref: TurnRef, caller: Caller
    ) -> Conversation:
        """`place_call`, for a client that says what its call is."""
        caller.arrive_in(ref.session)
        index = self._conversations.index_of(ref.session)
        request = request._replace(prompt=told.prompt, is_new=True, is_first=True, attempt=None)
        if told.is_side:
            found = continuing.retried_by(index, request, caller, is_shared=False)
        else:
            found = told_calls.continued_by(index, told)
        conversation = found or self._begin_told(index, request, told, ref, caller)
        conversation.attempt = found.attempt + 1 if found and continuing.has_failed(found) else 1
        self._note_request(conversation, request, caller)
        told_calls.note_request(index, conversation, told)
        return conversation

    def note_answer(self, conversation: Conversation, summary: StreamSummary) -> None:
        """So that the requests that follow from it find their turn."""
        calls, has_ended = summary.tool_calls, summary.interpreter.dialect.ended
        index = self._conversations.keep(conversation, waiting=bool(calls) or not has_ended)
        conversation.used = self._sequencer.inbox.now
        continuing.note_answer(index, conversation, summary)
        policy = self._sequencer.policies.of(conversation.ref.session.sid)
        sub_agents.note_tools(
            index, conversation, calls, keeps_text=not policy or policy.keeps_text
        )

    def note_failure(self, conversation: Conversation, body: Clue) -> None:
        """So that the same request again is a retry."""
        index = self._conversations.keep(conversation, waiting=True)
        continuing.note_failure(index, conversation, body)

    def _begin(
        self, index: Index, request: Evidence, ref: TurnRef, turn_id: str | None, caller: Caller
    ) -> Conversation:
        conversation, now = Conversation(ref, request.prompt), self._sequencer.inbox.now
        logs_prompts = SessionMemory.of(ref.session).logs_prompts
        cause = logged.first_sent_by(index, request, caller) if logs_prompts else None
        asking = None if cause else sub_agents.take_tool(index, request, caller, now)
        conversation.agent = sub_agents.agent_for(caller.role, asking)
        if asking:
            conversation.cause = cause = asking.conversation
        elif logs_prompts:
            cause = cause or logged.served_by(request, caller, ref)
            if cause and turn_id is None and logged.is_anothers(cause, request, caller):
                conversation.ref, cause = inferred.reserve_turn(caller, now), None
            elif cause and request.prompt is not None:
                logged.note_call(index, cause)
            conversation.cause = cause
        elif cause := inferred.served_by(index, request, caller, now):
            conversation.cause = inferred.cause_behind(cause)
        turns_prompt = cause.root.prompt if cause else None
        if cause:
            conversation.ref = cause.ref if turn_id is None else ref
        elif caller.served and (served_ref := inferred.served_turn_of(request, caller)):
            conversation.ref = served_ref if turn_id is None else ref
            turns_prompt = caller.served.inferred
        elif request.prompt is not None and not logs_prompts:
            self._open_turn(conversation, request, request.prompt, turn_id, caller)
            turns_prompt = conversation.prompt
        elif turn_id is None and not logs_prompts:
            if request.is_embedding:
                conversation.ref = inferred.reserve_turn(caller, now)
            elif inferred.began_elsewhere(request, caller):
                conversation.ref = caller.session.open_turn(None, None)
        conversation.purpose = _purpose_of(conversation, request, turns_prompt)
        last = caller.recent.last
        is_beside = (
            last and last.ref.turn is conversation.ref.turn and last.agent is conversation.agent
        )
        if last and is_beside and last.history == request.history_before and request.streamed:
            conversation.id = last.id  # the program adds a message of its own, such as "try again"
        return conversation

    def _begin_told(
        self, index: Index, request: Evidence, told: AgentHints, ref: TurnRef, caller: Caller
    ) -> Conversation:
        conversation = Conversation(ref, told.prompt)
        conversation.is_told = True
        conversation.purpose = SIDE if told.is_side else SUB_AGENT if told.agent else MAIN
        if conversation.purpose == MAIN and told.prompt is not None:
            ref.session.cwd = told.folder or ref.session.cwd
            self._open_turn(conversation, request, told.prompt, None, caller)
        else:
            told_calls.serve(index, conversation, told, caller)
        if told.agent and not told.is_side:
            policy, now = self._sequencer.policies.of(ref.session.sid), self._sequencer.inbox.now
            agent = (
                told.agent._replace(name=None) if policy and not policy.keeps_text else told.agent
            )
            conversation.agent = told_calls.agent_for(index, request, agent, caller, now)
        return conversation

    def _open_turn(
        self,
        conversation: Conversation,
        request: Evidence,
        prompt: str,
        turn_id: str | None,
        caller: Caller,
    ) -> None:
        session, served, now = caller.session, caller.served, self._sequencer.inbox.now
        taken = None if turn_id else inferred.turn_to_take(prompt, request, caller, now)
        before = session.current
        if taken and taken.text == prompt:
            conversation.ref = session.open_turn(taken.ref.turn.id, taken.ref.hash)
        else:
            data = wrap(USER_MESSAGE, {"message": prompt, "source": "request"})
            message = Event(USER_MESSAGE, data, session.sid)
            message.turn_id = taken.ref.turn.id if taken else turn_id
            conversation.ref = self._sequencer.write_message(message)
        SessionMemory.of(session).unechoed = identity = text_clue(prompt)
        ahead = inferred.note_opened(conversation, request, caller, now)
        if ahead and ahead.is_an_aside and turn_id is None:
            session.current = before  # the program's own events are still about the streamed turn
        if served and (taken or not served.has_prompt):
            served.inferred = identity
            served.note_prompt(identity, conversation.ref)

    def _note_request(self, conversation: Conversation, request: Evidence, caller: Caller) -> None:
        index, served = self._conversations.keep(conversation, waiting=True), caller.served
        continuing.note_request(index, conversation, request)
        conversation.worker, conversation.used = caller.worker, self._sequencer.inbox.now
        conversation.served = served.id if served else None
        conversation.instructions, conversation.was_replaced = request.instructions, False
        conversation.chooses_tools = request.has_tools and not request.forces_a_tool
        conversation.streamed |= request.streamed
        caller.note(conversation)
        if conversation.purpose == MAIN:
            caller.trail.asked_at = conversation.used
        is_prompt = (
            conversation.purpose == MAIN and not SessionMemory.of(caller.session).logs_prompts
        )
        if served and is_prompt and not served.has_prompt:
            served.inferred = identity = text_clue(request.prompt or "")
            served.note_prompt(identity, conversation.ref)


def _is_still_at_work(found: Conversation, caller: Caller) -> bool:
    """A sub-agent's further instructions are no person's prompts."""
    return found.agent is not None and not logged.just_logged(caller)


def _return_to(
    found: Conversation, ref: TurnRef, turn_id: str | None, caller: Caller
) -> Conversation:
    """What the program says counts above the evidence: a turn's id, or a new prompt."""
    memory, last = SessionMemory.of(ref.session), caller.trail.last
    if turn_id is None:
        is_at_it = last is not None and last.ref.turn is found.ref.turn
        if own := logged.just_logged(caller):
            ref = own.ref
        elif found.agent or is_at_it or memory.is_shared or not memory.logs_prompts:
            ref = ref if ref.turn is found.ref.turn else found.ref
    if ref.turn is found.ref.turn:
        found.ref = ref
        return found
    moved = Conversation(ref, None)
    moved.purpose, moved.agent = found.purpose, found.agent
    return moved


def _purpose_of(conversation: Conversation, request: Evidence, prompt: Clue | None) -> str | None:
    """None where only the whole turn can tell. `prompt` is the turn's."""
    if request.is_embedding:
        return SIDE
    if conversation.agent:
        return SUB_AGENT
    return MAIN if prompt is not None and conversation.prompt == prompt else None
