"""Decides which turn a stream belongs to, and when a message opens a new one.

- A retry, a tool's result and any other request that goes on from an answer return to its turn.
- A sub-agent's calls are in the turn that it works for.
- In a session that logs its prompts, any other request is in the turn of the prompt that it sends,
  or else in the turn in which it was made.
- In any other session, a request's new user text opens a turn. An unstreamed call that only serves
  another prompt, as an embedding or a title does, shares that prompt's turn.
- A user message inside a stream opens a turn, unless it repeats one that was just logged.
- A served stream follows the messages of its own request.

Only the drain calls these methods.
"""

from sselog.events.event import Event, wrap
from sselog.events.sessions import SessionState, TurnRef, process_sid
from sselog.format import USER_MESSAGE
from sselog.protocol.evidence import Clue, Evidence, call_clue, ids_as_clues, text_clue
from sselog.protocol.summary import StreamSummary
from sselog.recording.sequencer import Sequencer
from sselog.recording.served import ServedRequest
from sselog.recording.turns import sub_agents
from sselog.recording.turns.caller import Caller, Trail
from sselog.recording.turns.conversations import (
    QUOTED,
    Conversation,
    Conversations,
    Hints,
    Index,
    Provisional,
    best_of,
)
from sselog.recording.turns.sub_agents import quotes

MAIN, SUB_AGENT, SIDE = "main", "sub-agent", "side"

_PROVISIONAL_FOR = 60.0
_PROVISIONAL_TEXT = 4096
_LEAST_INSTRUCTION = 16  # what a side call's prompt has beside the one that it quotes


class _Prompts:
    """What a session remembers of its prompts."""

    def __init__(self) -> None:
        self.are_logged = False
        self.unechoed: Clue | None = None
        self.latest: Conversation | None = None  # of the logged ones
        self.trail = Trail()

    @classmethod
    def of(cls, session: SessionState) -> "_Prompts":
        return session.notes.get(cls) or session.notes.setdefault(cls, cls())  # type: ignore[no-any-return]


class TurnRules:
    """The rules, and what they remember."""

    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer, self._conversations = sequencer, Conversations()

    def log_message(self, message: Event, text: str, caller: Caller) -> TurnRef:
        """A user message that the program logged. `text` is as it was before any redaction."""
        served, identity = caller.served, text_clue(text)
        if session := self._sequencer.sessions.live.get(message.sid):
            self._catch_up(caller, session)
            message.turn_id = message.turn_id or self._turn_to_take(text, caller, session)
        if served and served.ref and (served.inferred, served.sid) == (identity, message.sid):
            message.turn_id, served.inferred = message.turn_id or served.ref.turn.id, None
        ref = self._sequencer.write_message(message)
        prompts = _Prompts.of(ref.session)
        prompts.are_logged, prompts.unechoed = True, identity
        logged = caller.trail.last = prompts.latest = Conversation(ref, text)
        caller.trail.provisional = prompts.trail.provisional = None
        if ref.session.sid == process_sid():  # where several people's prompts can wait at once
            logged.used = self._sequencer.inbox.now
            index = self._conversations.keep(logged, waiting=False)
            index.note(logged, [_unsent(identity)], findable=True)
        if served:
            served.note_prompt(identity, ref)
        return ref

    def stream_message(self, message: Event, ref: TurnRef, served: ServedRequest | None) -> TurnRef:
        """A user message inside a stream. Returns where the stream goes on."""
        prompts, identity = _Prompts.of(ref.session), text_clue(message.message)
        echoed = served.take_echo(identity) if served else None
        if not echoed and prompts.unechoed == identity:
            echoed = ref.session.current
        prompts.are_logged, prompts.unechoed = True, None
        if echoed:
            self._sequencer.write(message, echoed, essential=True)
        ref = echoed or self._sequencer.write_message(message)
        if served:
            served.ref, served.has_prompt, served.echoes = ref, True, True
        return ref

    def place_other(self, ref: TurnRef, turn_id: str | None, caller: Caller) -> Conversation:
        """A stream with no request to a model, which was asked for in `ref`."""
        self._catch_up(caller, ref.session)
        near = caller.trail.last
        if near and turn_id is None and not _Prompts.of(ref.session).are_logged:
            ref = near.ref if ref.session.sid == process_sid() else ref
        other = Conversation(ref, None)
        other.agent = sub_agents.agent_for(caller.role, None)
        other.purpose = other.agent and SUB_AGENT
        return other

    def place_call(
        self, request: Evidence, ref: TurnRef, turn_id: str | None, caller: Caller
    ) -> Conversation:
        """The conversation of a request that was made in `ref`, with its attempt counted."""
        self._catch_up(caller, ref.session)
        index = self._conversations.index_of(ref.session)
        retried = _retried_by(index, request, caller, ref.session)
        found = retried or index.continued_by(request, _hints(caller))
        if found and not retried:
            sub_agents.open_calls(index, found, [])
        if found and (retried or found.agent or not request.is_new):
            conversation = _return_to(found, ref, turn_id, caller)
        else:
            conversation = self._begin(index, request, ref, turn_id, caller)
        conversation.attempt = request.attempt or (retried.attempt + 1 if retried else 1)
        self._note_request(conversation, request, caller)
        return conversation

    def note_answer(self, conversation: Conversation, summary: StreamSummary) -> None:
        """So that the requests that follow from it find their turn."""
        calls, dialect = summary.tool_calls, summary.interpreter.dialect
        index = self._conversations.keep(conversation, waiting=bool(calls) or not dialect.ended)
        tool_ids = ids_as_clues(call.id for call in calls)
        conversation.has_tool_ids |= bool(tool_ids)
        conversation.used = self._sequencer.inbox.now
        own_ids = ids_as_clues([dialect.response_id, *dialect.other_ids])
        index.note(conversation, [*own_ids, *tool_ids], findable=True)
        index.note(conversation, map(call_clue, calls), findable=False)
        sub_agents.open_calls(index, conversation, calls)

    def note_failure(self, conversation: Conversation, body: Clue) -> None:
        """So that the same request again is a retry."""
        index = self._conversations.keep(conversation, waiting=True)
        index.note(conversation, [_failed(body)], findable=True)

    def _catch_up(self, caller: Caller, session: SessionState) -> None:
        caller.catch_up()
        trail = caller.trail
        if trail.last and trail.last.ref.session is not session:
            trail.last = trail.provisional = None

    def _begin(
        self, index: Index, request: Evidence, ref: TurnRef, turn_id: str | None, caller: Caller
    ) -> Conversation:
        session, prompt = ref.session, request.prompt
        conversation = Conversation(ref, prompt, SIDE if request.is_embedding else None)
        asking = sub_agents.asking_for(index, request, caller, self._sequencer.inbox.now)
        conversation.agent = sub_agents.agent_for(caller.role, asking)
        if asking:
            cause: Conversation | None = asking[0]
        elif _Prompts.of(session).are_logged:
            cause = _logged_prompt_of(index, request, caller, ref)
        else:
            cause = _call_served_by(request, caller, _trail_of(caller, session).last)
        if cause:
            conversation.cause = cause if asking else [*cause.lineage()][-1]
            conversation.ref = cause.ref if turn_id is None else ref
        elif served_ref := _served_turn_of(request, caller.served, session):
            conversation.ref = served_ref if turn_id is None else ref
        elif not _Prompts.of(session).are_logged:
            self._open_turn(conversation, request, turn_id, caller)
            cause = conversation
        if conversation.agent and not request.is_embedding:
            conversation.purpose = SUB_AGENT
        elif prompt is not None and conversation.prompt == _prompt_of(cause, caller.served):
            conversation.purpose = MAIN
        return conversation

    def _open_turn(
        self, conversation: Conversation, request: Evidence, turn_id: str | None, caller: Caller
    ) -> None:
        session, prompt, served = conversation.ref.session, request.prompt, caller.served
        trail, now = _trail_of(caller, session), self._sequencer.inbox.now
        if prompt is None:
            if turn_id is None and request.is_embedding:  # its prompt is most likely still to come
                waiting = trail.provisional and trail.provisional.text is None and trail.provisional
                conversation.ref = waiting.ref if waiting else session.open_turn(None, None)
                trail.provisional = Provisional(conversation.ref, None, now)
            return
        data = wrap(USER_MESSAGE, {"message": prompt, "source": "request"})
        message = Event(USER_MESSAGE, data, session.sid)
        taken = self._turn_to_take(prompt, caller, session, by_any=not request.streamed)
        message.turn_id = turn_id or taken
        ref = conversation.ref = self._sequencer.write_message(message)
        _Prompts.of(ref.session).unechoed = conversation.prompt
        is_provisional = request.is_first and not (request.streamed or request.has_tools)
        text = prompt[:_PROVISIONAL_TEXT]
        trail.provisional = Provisional(ref, text, now) if is_provisional else None
        if served and (taken or not served.has_prompt):
            served.inferred = identity = text_clue(prompt)
            served.note_prompt(identity, ref)

    def _turn_to_take(
        self, prompt: str, caller: Caller, session: SessionState, *, by_any: bool = False
    ) -> str | None:
        """The id of a turn that was opened ahead of this prompt."""
        ahead = _trail_of(caller, session).provisional
        if not (ahead and session.has(ahead.ref.turn)):
            return None
        if self._sequencer.inbox.now - ahead.at > _PROVISIONAL_FOR and not caller.served:
            return None
        in_this_request = caller.served and caller.served.ref is ahead.ref
        serves_it = ahead.text is None or (
            not by_any and (in_this_request or _wraps(ahead.text, prompt.strip()[:QUOTED]))
        )
        return ahead.ref.turn.id if serves_it else None

    def _note_request(self, conversation: Conversation, request: Evidence, caller: Caller) -> None:
        index = self._conversations.keep(conversation, waiting=True)
        index.forget(conversation, [conversation.body, _failed(request.body)])
        conversation.body = request.body
        conversation.worker, conversation.used = caller.worker, self._sequencer.inbox.now
        conversation.served = caller.served.id if caller.served else None
        conversation.streamed |= request.streamed
        words = [] if request.prompt is None else [request.history, text_clue(request.prompt)]
        index.note(conversation, [request.body, *words], findable=True)
        index.note(conversation, [request.setup], findable=False)
        prompts, served = _Prompts.of(conversation.ref.session), caller.served
        caller.trail.last = prompts.trail.last = conversation
        is_prompt = conversation.purpose == MAIN and not prompts.are_logged
        if served and is_prompt and not served.has_prompt:
            served.inferred = identity = text_clue(request.prompt or "")
            served.note_prompt(identity, conversation.ref)


def _trail_of(caller: Caller, session: SessionState) -> Trail:
    """The process's own session is shared by everyone, so there only the context counts."""
    return caller.trail if session.sid == process_sid() else _Prompts.of(session).trail


def _hints(caller: Caller) -> Hints:
    """For conversations that are alike in all that was sent."""
    near = [*caller.trail.last.lineage()] if caller.trail.last else []
    return (lambda each: each.worker == caller.worker), (lambda each: each in near)


def _retried_by(
    index: Index, request: Evidence, caller: Caller, session: SessionState
) -> Conversation | None:
    if (attempt := request.attempt or 1) > 1:
        same = index.with_clue(_failed(request.body)) or index.with_clue(request.body)
        return best_of(same, lambda each: each.attempt == attempt - 1, *_hints(caller))
    # In the process's own session, another task that sends the same is another person's.
    is_shared = session.sid == process_sid()
    failed = index.with_clue(_failed(request.body))
    own = [each for each in failed if each.worker == caller.worker or not is_shared]
    return best_of(own, *_hints(caller))


def _return_to(
    found: Conversation, ref: TurnRef, turn_id: str | None, caller: Caller
) -> Conversation:
    """What the program says counts above the evidence: a turn's id, or its session's new prompt."""
    if found.ref.turn is ref.turn:
        found.ref = ref
        return found
    is_told = _Prompts.of(ref.session).are_logged and ref.session.sid != process_sid()
    is_near = caller.trail.last and caller.trail.last.ref.turn is found.ref.turn
    if turn_id is None and (found.agent or is_near or not is_told):
        return found
    moved = Conversation(ref, None, found.purpose)
    moved.agent = found.agent
    return moved


def _logged_prompt_of(
    index: Index, request: Evidence, caller: Caller, ref: TurnRef
) -> Conversation | None:
    """The logged prompt that a request sends or quotes, else that of the turn it was made in."""
    near = [*caller.trail.last.lineage()][-1] if caller.trail.last else None
    latest = _Prompts.of(ref.session).latest
    current = latest if latest and latest.ref.turn is ref.turn else None
    if request.prompt is not None:
        prompt = text_clue(request.prompt)
        unsent = index.with_clue(_unsent(prompt))
        if unsent:
            sent = near if near in unsent else unsent[-1]
            index.forget(sent, [_unsent(prompt)])
            return sent
        for each in (current, near):
            if each and (each.prompt == prompt or quotes(request.prompt, each.start)):
                return near if near and near.prompt == each.prompt and each is not current else each
    is_in_a_tool = caller.role or (caller.trail.last and caller.trail.last.open_calls)
    return near if near and is_in_a_tool and ref.session.sid == process_sid() else current


def _call_served_by(
    request: Evidence, caller: Caller, last: Conversation | None
) -> Conversation | None:
    """Where no prompts are logged: the earlier call that this one only works for."""
    if last is None:
        return None
    root = [*last.lineage()][-1]
    if caller.role:
        return last if root.purpose != SUB_AGENT or root.agent is caller.role.agent else None
    if request.prompt is None:
        is_in_a_tool = any(each.open_calls for each in last.lineage())
        return last if is_in_a_tool or not request.is_embedding else None
    is_small = request.is_first and not (request.has_tools or request.streamed)
    return last if is_small and root.streamed and _wraps(request.prompt, root.start) else None


def _served_turn_of(
    request: Evidence, served: ServedRequest | None, session: SessionState
) -> TurnRef | None:
    """A request that the host serves has one prompt, which it may relay or make side calls for."""
    if not (served and served.has_prompt and served.ref and served.ref.session is session):
        return None
    is_relayed = request.prompt is not None and served.inferred == text_clue(request.prompt)
    return served.ref if is_relayed or not request.streamed else None


def _prompt_of(cause: Conversation | None, served: ServedRequest | None) -> Clue | None:
    return cause.prompt if cause else served.inferred if served else None


def _wraps(text: str, start: str) -> bool:
    return len(text) >= len(start) + _LEAST_INSTRUCTION and quotes(text, start)


def _unsent(prompt: Clue) -> Clue:
    return hash(("unsent", prompt))


def _failed(body: Clue) -> Clue:
    return hash(("failed", body))
