"""Makes each event a record: privacy, masks, the size cap, the envelope, and then the sink.

Only the inbox's drain calls it, so file order is `data_count` order, and no record carries a hash
before its user message. A record that finds the sink full still takes its count, which leaves a
gap, and a `sselog.dropped` record comes before its session's next one.
"""

import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from sselog import format
from sselog.events.clock import format_time
from sselog.events.envelope import as_codex, build_record
from sselog.events.event import Event, wrap
from sselog.events.masking import Masking
from sselog.events.sessions import Sessions, SessionState, TurnRef, current_folder, process_sid
from sselog.events.size_cap import SizeCap
from sselog.large_json import LARGE, write_json
from sselog.notices import Notices
from sselog.recording.losses import Losses
from sselog.recording.policies import Policies
from sselog.recording.waiting import Waiting
from sselog.settings import Settings
from sselog.sink.parts import Needs
from sselog.sink.writer import Writer

if TYPE_CHECKING:
    from sselog.privacy import Parts, PrivacyPolicy

_LONGEST_TURN_NUMBER = "0" * 12
_TURNS_WITH_HELD_TEXT = 64
# A start comes masked, and the ids of its request's parts look like keys. So can packed numbers.
_NOT_MASKED_HERE = frozenset({format.STREAM_START, format.VECTORS})


class _Held(NamedTuple):
    """The parts of texts that one turn's log calls have left."""

    ref: TurnRef
    parts: "Parts"
    named: bool  # its events name their turn, so a later prompt does not end it


class Sequencer:
    """One process's sessions and losses. `start` is the payload of each `sselog.session_start`."""

    def __init__(
        self,
        settings: Settings,
        writer: Writer,
        policies: Policies,
        notices: Notices,
        start: dict[str, Any],
    ) -> None:
        self.settings, self.inbox, self.policies = settings, writer.inbox, policies
        self.notices = notices
        self.losses = Losses()
        self.masking = Masking(is_on=settings.masks_credentials)
        self.waiting = Waiting(settings, self.masking, self.inbox, self._now_as_text)
        self.streams: dict[str, Callable[[], None]] = {}  # how to end each one that is open
        self.counted_in: OrderedDict[str, str] = OrderedDict()  # a session, by a response's id
        self.sessions = Sessions(
            settings.session_idle,
            settings.max_sessions,
            lambda session: self.write_own(format.SESSION_START, start, session.current),
            self._write_session_end,
        )
        self._sink, self._codex = writer.sink, settings.envelope == "codex"
        self._ver = format.well_formed(settings.ver)
        self._cap = SizeCap(settings.max_event_bytes, self._ver)
        self._refusals_noted = 0

    @property
    def stored_parts(self) -> set[str]:
        """The parts of requests that need not be stored again."""
        return self._sink.parts.promised

    def fits(self, event: Event, ref: TurnRef) -> bool:
        """Whether the size cap leaves it whole. If not, it is cut."""
        policy, cwd = self.policies.of(ref.session.sid), ref.session.cwd
        self._cap.apply(event, ref.turn.id, policy.folder(cwd) if policy else cwd, ref.session.ver)
        return not event.cut

    def seal(
        self,
        message: Event,
        policy: "PrivacyPolicy | None",
        cwd: str | None,
        now: float | None,
        ver: str | None = None,
    ) -> None:
        """Gives a user message its stored form and hash. It touches no state, so callers may."""
        if policy:
            policy.apply(message)
            cwd = policy.folder(cwd)
        self.masking.apply(message)
        self._cap.apply(message, message.turn_id or _LONGEST_TURN_NUMBER, cwd, ver)
        message.take_hash(format_time(int((now or time.time()) * 1000), self._codex))

    def place(self, sid: str, turn_id: str | None = None, cwd: str | None = None) -> TurnRef:
        """Where an event belongs now. Starts the session if need be."""
        return self.sessions.use(sid, self.inbox.now, cwd).turn(turn_id)

    def write_message(self, message: Event) -> TurnRef:
        """A user message, whose hash the session then carries."""
        if message.hash is None:
            session, policy = self.place(message.sid).session, self.policies.of(message.sid)
            self.seal(message, policy, session.cwd, self.inbox.now, session.ver)
        ref = self.sessions.stamp(message, self.inbox.now)
        self.waiting.release_log_calls(ref.session, is_complete=False)
        for turn in [turn for turn, held in ref.session.held.items() if not held.named]:
            self.write_held(*ref.session.held.pop(turn)[:2])
        self.write(message, ref, essential=True)
        return ref

    def write_logged(self, event: Event, ref: TurnRef) -> None:
        """A log call that is no user message."""
        if self.follows_split_texts(event.sid) and event.name != format.SHUTDOWN:
            self.waiting.add_log_call(event, ref, self.write)
        else:
            self.waiting.release_log_calls(ref.session, is_complete=event.name == format.SHUTDOWN)
            self.write(event, ref, event.name == format.SHUTDOWN)

    def follows_split_texts(self, sid: str) -> bool:
        """A privacy policy has no need of that, since it holds each text until it is whole."""
        return self.masking.is_on and not (self.policies.any and self.policies.of(sid))

    def write(
        self,
        event: Event,
        ref: TurnRef,
        essential: bool = False,
        parts: "Callable[[PrivacyPolicy], Parts] | None" = None,
        needs: Needs | None = None,
    ) -> bool:
        """Essential records may use the sink's reserve. False if the event came to nothing."""
        try:
            cwd = ref.session.cwd
            if self.policies.any and (policy := self.policies.of(ref.session.sid)):
                cwd = self._apply(policy, event, ref, parts)
            if event.hash is None:
                if event.name not in _NOT_MASKED_HERE:
                    self.masking.apply(event)
                self._cap.apply(event, ref.turn.id, cwd, ref.session.ver)
            if (self._sink.has_room() and not self.losses.pending) or self._admits(ref, essential):
                if needs:
                    self._sink.parts.hold(self._sink.accepted, needs)
                self._put(event, ref, cwd)
            else:
                self.losses.add(ref, "queue_full", event.hash)
                self.notices.sparingly("drop", _QUEUE_IS_FULL.format(path=self.settings.path))
        except BaseException as error:
            self.notices.fault(error)
            self.losses.add(ref, "error", event.hash)
            return False
        return True

    def write_own(
        self,
        name: str,
        payload: dict[str, Any],
        ref: TurnRef,
        stream: str | None = None,
        *,
        essential: bool = True,
    ) -> None:
        if policy := self.policies.of(ref.session.sid):
            from sselog.privacy import allowed_payload

            payload = allowed_payload(policy, name, payload)
        self.write(Event(name, wrap(name, payload), ref.session.sid, stream), ref, essential)

    def write_held(self, ref: TurnRef, parts: "Parts", stream: str | None = None) -> None:
        """Writes the whole texts whose parts were held back."""
        for payload in (self.policies.of(ref.session.sid) or parts.policy).release(parts):
            self.write_own(format.TEXT, payload, ref, stream)

    def report_losses(self, *, force: bool = False) -> None:
        if refused := self.inbox.refused - self._refusals_noted:
            self._refusals_noted += refused
            self.losses.unplaced("queue_full").count += refused
        # Waiting for real room keeps a full queue from alternating drops and reports of them.
        while self.losses.pending and (force or self._sink.has_plenty_of_room()):
            self._report_losses_of(next(iter(self.losses.pending)))

    def keep_house(self) -> None:
        self.waiting.release_overdue()
        self.sessions.end_idle(self.inbox.now)
        self.report_losses()

    def wind_up(self, reason: str) -> None:
        for end in list(self.streams.values()):
            end()
        self.waiting.release_all()
        for session in list(self.sessions.live.values()):
            self._write_session_end(session, reason)
        if reason != "exit":  # a late thread or exit hook still needs its turn and hash
            self.sessions.live.clear()
        self.report_losses(force=True)

    def _apply(
        self,
        policy: "PrivacyPolicy",
        event: Event,
        ref: TurnRef,
        parts: "Callable[[PrivacyPolicy], Parts] | None",
    ) -> str | None:
        """Returns the folder as it may be stored."""
        ref.session.notes[Policies] = policy  # keeps it compiled
        if not (policy.is_clean(ref.session.sid) and policy.is_clean(event.turn_id or "")):
            self.notices.once("ids", _IDS_ARE_STORED)
        if event.hash is None and not event.name.startswith(format.RESERVED_PREFIX):
            policy.apply(event, parts or partial(self._parts_of_turn, ref, event))
        return policy.folder(ref.session.cwd)

    def _parts_of_turn(self, ref: TurnRef, event: Event, policy: "PrivacyPolicy") -> "Parts":
        held = ref.session.held
        if ref.turn not in held and len(held) >= _TURNS_WITH_HELD_TEXT:
            self._write_oldest_held(ref.session)
        parts: Parts = held[ref.turn].parts if ref.turn in held else policy.new_parts()
        held[ref.turn] = _Held(ref, parts, event.turn_id is not None)
        return parts

    def _write_oldest_held(self, session: SessionState) -> None:
        self.write_held(*session.held.pop(next(iter(session.held)))[:2])

    def _now_as_text(self) -> str:
        return format_time(int(self.inbox.now * 1000), self._codex)

    def _put(self, event: Event, ref: TurnRef, cwd: str | None) -> None:
        record = build_record(event, event.t or self._now_as_text(), ref, self._ver, cwd)
        record = as_codex(record) if self._codex else record
        if len(event.data) > LARGE:
            self._sink.put(write_json(record) + b"\n")
        else:
            self._sink.put(orjson.dumps(record, None, orjson.OPT_APPEND_NEWLINE))

    def _admits(self, ref: TurnRef, essential: bool) -> bool:
        self.report_losses()
        if self._sink.has_room() and not self.losses.pending:
            return True
        if admitted := essential and self._sink.has_room_in_reserve():
            self._report_losses_of(ref.session)
        return admitted

    def _report_losses_of(self, session: SessionState | None) -> None:
        for loss in self.losses.take(session):
            ref = loss.ref or SessionState(process_sid(), current_folder(), 0).current
            policy, cwd = self.policies.of(ref.session.sid), ref.session.cwd
            facts = {"count": loss.count, "reason": loss.reason, "user_msg_hashes": [*loss.hashes]}
            event = Event(format.DROPPED, wrap(format.DROPPED, facts), ref.session.sid)
            self._put(event, ref, policy.folder(cwd) if policy else cwd)

    def _write_session_end(self, session: SessionState, reason: str) -> None:
        if not session.ended:
            session.ended = True
            self.waiting.release_log_calls(session, is_complete=False)
            while session.held:
                self._write_oldest_held(session)
            self.write_own(format.SESSION_END, {"reason": reason}, session.current)


_QUEUE_IS_FULL = (
    "dropping records: the queue for {path} is full. "
    'Check the disk, raise max_queue_bytes, or set overflow="block".'
)
_IDS_ARE_STORED = (
    "a session or turn id matches a redaction rule. Ids are stored as given: use opaque ones."
)
