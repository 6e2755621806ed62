"""Turns one stream's bytes into records: a start, its events or its body, and exactly one end."""

from enum import Enum, auto
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from blake3 import blake3

from sselog import format
from sselog.events.event import Event, public_name, wrap
from sselog.events.sessions import TurnRef, new_id
from sselog.events.size_cap import roughly_fitted
from sselog.events.values import to_json
from sselog.format import RESPONSE, USER_MESSAGE, digested, line_of, parse_json
from sselog.protocol.body import UNREADABLE, BodyReader
from sselog.protocol.dialects import event_name
from sselog.protocol.dialects.tasks import WITH_MEDIA
from sselog.protocol.echoes import Echoes, ProxiedEchoes
from sselog.protocol.endpoints import EMBEDDINGS, WITHOUT_A_PROMPT
from sselog.protocol.evidence import evidence_of, tags_of
from sselog.protocol.hints import AgentHints, HintReader
from sselog.protocol.http import MAX_RECORDED, RawRequest, Request, public_headers
from sselog.protocol.left_out import leave_out_account_ids
from sselog.protocol.media import without_media
from sselog.protocol.prices import prices_to_store
from sselog.protocol.sse import parse_block
from sselog.protocol.summary import Ending, StreamSummary
from sselog.protocol.vectors import Vector, packed_in_batches, without_vectors
from sselog.recording.observer import CallEnded, FinishedCall
from sselog.recording.sequencer import Sequencer
from sselog.recording.stored_request import write_start
from sselog.recording.turns.caller import Caller
from sselog.recording.turns.conversations import Conversation
from sselog.recording.turns.messages import write_streamed_message
from sselog.recording.turns.placing import Placed, Placer
from sselog.recording.turns.tags import note_tags
from sselog.tags import tags_in

if TYPE_CHECKING:
    from sselog.privacy import Parts, PrivacyPolicy

# "given" is `rec.stream`: received, but by the program's own hand, so its prompts count.
Origin = Literal["client", "server", "given"]

_DIGEST_EVERY = 2**14  # BLAKE3 is quickest in bulk, and gives up the GIL at each call
_CAN_BE_FETCHED = ("openai-responses", "gemini-interactions")
_RESPONSES_REMEMBERED = 10_000
_VECTOR_BYTES_IN_A_RECORD = 2**18


class Reason(Enum):
    """Why a stream is started. A caller only guesses, from the request's raw bytes."""

    IS_A_STREAM = auto()
    MAY_ASK_TO_STREAM = auto()
    MAY_BE_A_CALL = auto()
    WAS_NOT_DELIVERED = auto()  # by the proxy

    def holds_for(self, request: Request) -> bool:
        if self is Reason.MAY_BE_A_CALL:
            is_a_call = request.is_model_call or request.is_a_poll
            return request.asks_to_stream or is_a_call or request.may_be_billed_unread
        return request.asks_to_stream or self is not Reason.MAY_ASK_TO_STREAM


class StreamRecorder:
    """Made at the moment of the request. Every public method is a step for the inbox."""

    def __init__(
        self, sequencer: Sequencer, turns: Placer, origin: Origin, sid: str, caller: Caller
    ) -> None:
        self.sid, self.origin = sid, origin
        self.open = self.ended = False
        self.read_hints: HintReader | None = None  # only a proxied one has it
        self._echoes: Echoes | None = None
        self._noted_calls: int | None = None  # how many tool calls the turn rules know of
        self._sequencer, self._turns, self._caller = sequencer, turns, caller
        self._conversation: Conversation | None = None  # of a request
        self._follows = caller.served if origin == "server" else None
        self.listeners: list[CallEnded] = []
        self._began = monotonic()
        self._pinned: TurnRef | None = None
        self._parts: Parts | None = None
        self._headers: dict[str, str] | None = None
        self._timeout: tuple[int, tuple[Ending, str, float]] | None = None

    def pin(self, earlier: "StreamRecorder | None" = None) -> None:
        """Notes the turn that it was requested in: the current one, or that of an earlier part."""
        self._pinned = earlier._ref if earlier else self._sequencer.sessions.current(self.sid)

    def begin(
        self,
        context: bytes,
        turn_id: str | None,
        cwd: str | None,
        raw: RawRequest | None,
        reason: Reason,
    ) -> None:
        if self.open or self.ended:
            return
        tags = tags_in(bound := parse_json(context))
        self._caller.catch_up(tags)
        request = raw and Request(*raw, limit=MAX_RECORDED)
        if request and not reason.holds_for(request):
            return
        sequencer, follows = self._sequencer, self._follows
        self._summary = summary = StreamSummary(self._began)
        summary.streamed = reason is Reason.IS_A_STREAM or bool(request and request.asks_to_stream)
        if request:
            summary.note_request(request, is_served=follows is not None)
        if follows:
            self.sid, self._pinned = follows.sid, follows.ref
        hints = None
        if raw and request:
            self._echoes = ProxiedEchoes(raw, request) if self.read_hints else Echoes(request)
            if self.origin == "client":  # a served request has its user's, who are many
                sequencer.masking.masker.learn(self._echoes.credentials)
        if request and self.read_hints:
            hints = self.read_hints(request)
            if hints and reason is Reason.WAS_NOT_DELIVERED:  # it is no call, whatever its headers
                hints = AgentHints(is_side=True)
            cwd = hints.folder if hints and hints.folder else cwd
            leave_out_account_ids(request)
        asked_in = self._first_turn(turn_id, cwd)
        if hints and hints.version and sequencer.settings.ver == "unknown":
            asked_in.session.ver = hints.version
        placed = self._place(request, hints, asked_in, turn_id)
        conversation = placed.conversation
        self._url = request.url if request else None
        self._id, self._ref = new_id("s"), conversation.ref
        continues, conversation.id = conversation.id, conversation.id or self._id
        if follows:
            follows.ref, follows.started = self._ref, True
        keeps_sound = sequencer.settings.requests == "full"
        self._body = BodyReader(
            summary, sequencer.settings.max_event_bytes, keeps_sound=keeps_sound
        )
        self._digest, self._digested_at = blake3(), 0
        self._undigested: list[str] = []
        self._texts = sequencer.waiting.new_texts(self._write_event)
        self.open, sequencer.streams[self._id] = True, lambda: self.end("left", None, monotonic())
        purpose = "side" if summary.expected in WITHOUT_A_PROMPT else conversation.purpose
        self._facts = facts = {
            "direction": "served" if follows else "received",
            "streamed": summary.streamed,
            "attempt": conversation.attempt or 1,
            "continues": continues,
            "purpose": None if follows else purpose,
            "agent": conversation.agent and conversation.agent._asdict(),
            "placed_by": placed.placed_by,
            "evidence": placed.evidence,
            "context": bound,
            **({"typed": placed.typed} if placed.typed else {}),
            **({"traceparent": self._caller.span} if self._caller.span else {}),
        }
        task = hints.prompt if hints and conversation.agent and not continues else None
        write_start(sequencer, request, facts, self._ref, self._id, task)
        sent = tags_of(request) if request and request.is_model_call else None
        note_tags(sequencer, self._ref, stored=tags, unstored=sent)

    def note_response(self, status: int, headers: list[tuple[str, str]]) -> None:
        if self.open:
            self._headers = public_headers(headers)
            self._body.note_response(status, self._headers)

    def note_encoding(self, encoding: str) -> None:
        """Its chunks come compressed."""
        if self.open:
            self._body.note_encoding(encoding)

    def take(self, chunk: bytes, arrived: float) -> None:
        if not self.open:
            return
        try:
            for text in self._body.feed(chunk):
                self._write_block(text, arrived)
        except UNREADABLE as error:
            self._sequencer.notices.once("unreadable", f"a response could not be read: {error}")
        if self._summary.interpreter.dialect.ended and self._noted_calls is None:
            self._note_answer()  # a tool can start before the response is closed
        if self._summary.bytes > self._digested_at + _DIGEST_EVERY:
            self._update_digest()

    def note_timeout(self, ending: Ending, cause: str, at: float) -> None:
        """How it ended, if it is left with no further byte."""
        if self.open:
            self._timeout = self._summary.bytes, (ending, cause, at)

    def note_gap(self) -> None:
        """Some of its bytes will never come."""
        if self.open:
            self._body.note_gap()

    def note_blind_spot(self, why: str) -> None:
        if self.open:
            self._summary.blind_spot = why

    def lose(self) -> None:
        if self.open:
            self._sequencer.losses.add(self._ref, "error")

    def end(self, ending: Ending, cause: str | None, at: float) -> None:
        was_open, self.open, self.ended = self.open, False, True
        if not was_open:
            return
        sequencer, summary = self._sequencer, self._summary
        del sequencer.streams[self._id]
        self._follow()
        if ending == "left" and self._timeout and self._timeout[0] == summary.bytes:
            ending, cause, at = self._timeout[1]
        sequencer.waiting.release(self._texts, is_complete=ending == "eof")
        if partial := self._body.take_partial():
            summary.add_partial(partial)
            self._write_own(format.PARTIAL, {"text": partial})
        self._write_body(ending, at)
        self._count_in_one_session()
        payload = summary.payload(ending, cause, at, self._update_digest().hexdigest())
        for key in ("error", "error_body"):
            if error := payload.get(key):  # the listeners get it too
                error = self._echoes.out_of_error(error) if self._echoes else error
                payload[key] = sequencer.masking.text(error)
        self._write_held_text()
        payload |= prices_to_store(payload, sequencer.settings.prices)
        payload["headers"] = self._headers
        self._write_own(format.STREAM_END, payload)
        sequencer.sessions.touch(self._ref.session, sequencer.inbox.now)
        if not (self._noted_calls == len(summary.tool_calls) and summary.interpreter.dialect.ended):
            self._note_answer()
        if self._conversation and payload["outcome"] in ("error", "truncated"):
            self._turns.note_failure(self._conversation, self._sent)
        if not self._follows and (payload["dialect"] or payload["model"]):
            for listener in self.listeners:
                listener(FinishedCall(self._id, self._ref, self._url, self._facts, payload))

    def _place(
        self, request: Request | None, hints: AgentHints | None, ref: TurnRef, turn_id: str | None
    ) -> Placed:
        follows, is_named = self._follows, turn_id is not None
        if follows and (follows.has_prompt or request is None):
            return Placed(Conversation.about(None, ref))
        if request is None:
            return self._turns.place_other(self._caller, ref, names_its_turn=is_named)
        evidence = evidence_of(request, streamed=self._summary.streamed)
        if follows and evidence.prompt is None:
            return Placed(Conversation.about(None, ref))
        placed = self._turns.place_call(evidence, hints, self._caller, ref, names_its_turn=is_named)
        self._conversation, self._sent = placed.conversation, evidence.body
        return placed

    def _note_answer(self) -> None:
        self._noted_calls = len(self._summary.tool_calls)
        if self._conversation:
            self._turns.note_answer(self._conversation, self._summary)

    def _count_in_one_session(self) -> None:
        """A stored response can be fetched from any session. Within one, the readers see to it."""
        summary, counted_in = self._summary, self._sequencer.counted_in
        dialect = summary.interpreter.dialect
        if self.origin != "client" or dialect.name not in _CAN_BE_FETCHED:
            return
        if not (dialect.response_id and dialect.raw_usage) or dialect.outcome == "unfinished":
            return
        if summary.is_a_poll and counted_in.get(dialect.response_id, self.sid) != self.sid:
            summary.was_billed_earlier = True
            return
        counted_in[dialect.response_id] = self.sid
        if len(counted_in) > _RESPONSES_REMEMBERED:
            counted_in.popitem(last=False)

    def _first_turn(self, turn_id: str | None, cwd: str | None) -> TurnRef:
        ref = self._sequencer.place(self.sid, turn_id, cwd)
        if turn_id is None and self._pinned:
            return self._pinned if self._pinned.session is ref.session else ref
        if turn_id is None and self.origin == "client":  # the session began after the request
            return ref.session.turn("0")
        return ref

    def _follow(self) -> None:
        """A served stream moves with the prompts of its request."""
        if self._follows and self._follows.ref:
            self.sid, self._ref = self._follows.sid, self._follows.ref

    def _write_block(self, text: str, arrived: float) -> None:
        try:
            if self._follows:
                self._follow()
            name, data, wire, _ = parse_block(text)
            if data is None:
                self._summary.add_control(text)
                self._pass_on(Event(format.CONTROL, text, self.sid, self._id), None)
                return
            if self._echoes:
                is_error = name == "error"
                data = self._echoes.out_of_error(data) if is_error else data
                data = self._echoes.out_of_answer(data)
            parsed = parse_json(data, data)
            name = name or event_name(name, parsed)
            self._summary.add(name, parsed, arrived)
            if self._summary.interpreter.dialect.name in WITH_MEDIA:
                bare = self._without_media(parsed)
                data = data if bare is parsed else to_json(bare).decode()
            event = Event(public_name(name), data, self.sid, self._id, wire)
            if name == USER_MESSAGE and self.origin != "client":
                self._sequencer.waiting.release(self._texts, is_complete=True)
                self._write_held_text()
                self._ref = write_streamed_message(self._sequencer, event, self._ref, self._follows)
                self._note_stored(event)
            else:
                self._pass_on(event, parsed)
        except BaseException as error:  # the chunk's other blocks are still good
            self._sequencer.notices.fault(error)
            self.lose()

    def _pass_on(self, event: Event, parsed: Any) -> None:
        sequencer = self._sequencer
        if sequencer.follows_split_texts(self.sid):
            self._texts.add(event, self._ref, parsed)
        else:  # the session may have been given a policy just now
            sequencer.waiting.release(self._texts, is_complete=False)
            self._write_event(event, self._ref)

    def _write_event(self, event: Event, ref: TurnRef) -> None:
        if event.name == format.CONTROL:
            payload = {"text": event.data}
            self._sequencer.write_own(event.name, payload, ref, self._id, essential=False)
        elif self._sequencer.write(event, ref, False, self._parts_under):
            self._note_stored(event)

    def _write_body(self, ending: Ending, arrived: float) -> None:
        try:
            if (body := self._body.take_whole(is_complete=ending == "eof")) is None:
                return
            if ending == "eof" or not isinstance(body, str):  # else it was cut short on its way
                self._summary.add_body(body, arrived)
            cap = self._sequencer.settings.max_event_bytes
            payload, vectors = self._stored_form(body)
            data = wrap(RESPONSE, roughly_fitted(payload, cap))
            data = self._echoes.out_of_answer(data) if self._echoes else data
            event = Event(RESPONSE, data, self.sid, self._id)
            if self._sequencer.write(event, self._ref):
                self._note_stored(event)
            self._write_vectors(vectors)
        except BaseException as error:  # its end is still due
            self._sequencer.notices.fault(error)
            self._sequencer.losses.add(self._ref, "error")

    def _stored_form(self, body: Any) -> tuple[dict[str, Any], list[Vector]]:
        """Return the payload of `sselog.response`, and the vectors that were taken out of it."""
        payload, policy = {"body": body}, self._sequencer.policies.of(self.sid)
        dialect = self._summary.interpreter.dialect.name
        vectors: list[Vector] = []
        if EMBEDDINGS in (dialect, self._summary.expected):
            payload["body"], vectors = without_vectors(body)
            payload["vectors"] = len(vectors)
            payload["dimensions"] = max((each.dimensions for each in vectors), default=None)
        elif dialect in WITH_MEDIA:
            payload["body"] = self._without_media(body)
        if policy:
            from sselog.privacy import allowed_body

            payload["body"] = allowed_body(policy, payload["body"], self._parts_under(policy))
        return payload, vectors

    def _write_vectors(self, vectors: list[Vector]) -> None:
        """Much of a text can be worked out from its vector, so what hides texts drops vectors."""
        sequencer = self._sequencer
        if sequencer.policies.of(self.sid) or sequencer.settings.requests == "none":
            return
        room = min(sequencer.settings.max_event_bytes // 2, _VECTOR_BYTES_IN_A_RECORD)
        for batch in packed_in_batches(vectors, room):
            payload = {"packed": batch}
            sequencer.write_own(format.VECTORS, payload, self._ref, self._id, essential=False)

    def _without_media(self, answer: Any) -> Any:
        """Return the very same value if it has none, or if everything is to be kept."""
        if self._sequencer.settings.requests == "full":
            return answer
        bare = without_media(answer)
        if bare == answer:
            return answer
        self._summary.lacks_media = True
        return bare

    def _note_stored(self, event: Event) -> None:
        self._summary.cut |= event.cut
        self._undigested.append(digested(event.name, line_of(event.data)))

    def _update_digest(self) -> blake3:
        text, self._undigested = "".join(self._undigested), []
        self._digested_at = self._summary.bytes
        return self._digest.update(text.encode())

    def _write_own(self, name: str, payload: dict[str, Any]) -> None:
        self._sequencer.write_own(name, payload, self._ref, self._id)

    def _parts_under(self, policy: "PrivacyPolicy") -> "Parts":
        self._parts = self._parts or policy.new_parts()
        return self._parts

    def _write_held_text(self) -> None:
        if self._parts:
            self._sequencer.write_held(self._ref, self._parts, self._id)
