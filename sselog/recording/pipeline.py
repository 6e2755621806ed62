"""One recorder's write path, which its log calls, session handles and taps share.

Its methods run on the host's threads, and only queue. What they queue runs in the drain.
"""

import socket
from collections import OrderedDict
from collections.abc import Callable, Collection
from enum import Enum
from importlib import import_module
from typing import Any
from uuid import UUID

import structlog
from structlog.typing import EventDict

from sselog import format
from sselog.events.calls import CallReader
from sselog.events.event import Event, as_id
from sselog.events.sessions import current_folder, process_sid
from sselog.events.values import to_json
from sselog.interrupts import reraise_interrupt
from sselog.notices import Notices
from sselog.recording import inherited
from sselog.recording.feedback import place_apart
from sselog.recording.host_context import as_the_host_logs_it
from sselog.recording.observer import Observer
from sselog.recording.policies import Policies
from sselog.recording.sequencer import Sequencer
from sselog.recording.served import ServedRequest, serving
from sselog.recording.tap import Tap
from sselog.recording.turns import web_requests
from sselog.recording.turns.caller import Caller, Callers
from sselog.recording.turns.messages import LoggedPrompt, write_logged_message
from sselog.recording.turns.placing import Placer, turn_of_task
from sselog.recording.turns.tags import note_tags
from sselog.settings import Settings
from sselog.sink.inbox import ENDING, ESSENTIAL, EVENT, NOTE
from sselog.sink.writer import Owner, Writer
from sselog.tags import tags_in

_RECORDS_REMEMBERED = 1024
_LONGEST_WAIT_FOR_THE_DRAIN = 1.0
_SCALARS = (str, int, float, UUID, Enum)
_ENDINGS = frozenset({*format.TURN_ENDINGS, format.SHUTDOWN})


class Pipeline(Owner):
    """Everything that a Recorder has, but for its public face and its observers."""

    def __init__(self, settings: Settings, notices: Notices, config_hash: str) -> None:
        self.settings, self.notices = settings, notices
        self.calls = CallReader(settings.events, settings.sid_key)
        self.callers = Callers(settings)
        self.observers: list[Observer] = []
        self.taps: dict[Tap, Callable[[], None]] = {}
        self.closed = self.has_named_sessions = False
        self._start = {
            "format": format.VERSION,
            "host": socket.gethostname(),
            "config_hash": config_hash,
        }
        self._policies = Policies(settings, self.notices)  # the callers' own, for user messages
        self._seen: OrderedDict[int, object] = OrderedDict()
        self._longest_folder = ""
        self.writer = Writer(settings, notices)
        self.after_fork()

    def start(self, observers: list[Observer]) -> None:
        self.observers, self.writer.owners = observers, [*observers, self]
        self.writer.start()

    @property
    def dropped(self) -> int:
        return self.sequencer.losses.total + self.writer.lost

    def log(self, method: str, event_dict: EventDict, ignore: Collection[str] = ()) -> str:
        """Records one log call. Returns the hash if it is a user message."""
        event = None
        try:
            event = self.calls.read(method, event_dict, ignore)
            if event.sid:
                self.has_named_sessions = True
            else:
                event.sid = self._unnamed_sid()
            if event.sid not in self.live:
                event.cwd = current_folder()
            if event.name == format.USER_MESSAGE:
                return self._log_message(event, event_dict)
            self.inbox.put(EVENT, len(event.data) + len(event.ctx or ""), self._write_event, event)
        except BaseException as error:
            lost = event or self._outline(event_dict)
            lost.sid = lost.sid or self._unnamed_sid()
            self.inbox.put(NOTE, 0, self._lose_event, lost, "error")
            reraise_interrupt(error)
            self.notices.fault(error)
        return ""

    def current_sid(self) -> str:
        return self.calls.sid() or self._unnamed_sid()

    def served(self) -> ServedRequest | None:
        """The request that the calling code is serving."""
        request = inherited.value_of(serving)
        is_ours = request and request.sessions is self.sequencer.sessions and not request.over
        return request if is_ours else None

    def bound_context(self) -> dict[str, Any]:
        context = structlog.contextvars.get_contextvars()
        submitted = inherited.bound_by_submitter()
        # A job that has entered another session is no longer its submitter's work.
        own_sid, submitters = self.calls.sid(), self._submitters_sid()
        if not (own_sid and submitters and own_sid != submitters):
            context = submitted | context
        context.pop(self.settings.sid_key, None)
        return context

    def folder_for(self, sid: str) -> str | None:
        """The host may have changed its folder by the time that the drain starts the session."""
        return None if sid in self.live else current_folder()

    def is_first_sight(self, log_record: object) -> bool:
        """One stdlib record can come by several handlers, and formatters copy it."""
        created = getattr(log_record, "created", log_record)  # the copies share this very object
        if id(created) in self._seen:
            return False
        self._seen[id(created)] = created
        if len(self._seen) > _RECORDS_REMEMBERED:
            self._seen.popitem(last=False)
        return True

    def add_identifiers(self, sid: str, identifiers: list[str]) -> None:
        import_module("sselog.privacy")  # here, since a fork could cut the drain's import short
        self.inbox.put(NOTE, 0, self.sequencer.policies.add_identifiers, sid, identifiers)
        self._policies.add_identifiers(sid, identifiers)

    def move_session(self, sid: str, cwd: str) -> None:
        self._longest_folder = max(self._longest_folder, cwd, key=len)
        self.inbox.put(NOTE, 0, self._move_session, sid, cwd)

    def tag_session(self, sid: str, tags: dict[str, str]) -> None:
        self.inbox.put(NOTE, 0, self._tag_session, sid, tags, self.folder_for(sid))

    def turn_ref(self, sid: str) -> str | None:
        """Name the calling code's turn in a session. Only the drain knows it, so this waits."""
        found: list[str] = []
        caller = Caller(self.callers, self.served(), self.bound_context())
        if not self.closed:
            self.inbox.put(NOTE, 0, self._find_turn, sid, self.folder_for(sid), caller, found)
            self.writer.catch_up(_LONGEST_WAIT_FOR_THE_DRAIN)
        return found[0] if found else None

    def note_failed_request(self, request: ServedRequest, error: str) -> None:
        self.inbox.put(ENDING, 0, self._write_failed_request, request, error)

    def end_session(self, sid: str) -> None:
        if not self.closed:
            self.inbox.put(ENDING, 0, self.sequencer.sessions.end, sid, "ended")

    def flush(self, timeout: float | None) -> bool:
        if not self.closed:
            self.inbox.mark(self.sequencer.waiting.release_all)
        flushed = self.writer.flush(timeout)
        if flushed and self.dropped and not self.closed:
            self.inbox.put(NOTE, 0, self.sequencer.report_losses)
            flushed = self.writer.flush(timeout)
        for observer in self.observers:
            observer.flush(self.settings.flush_timeout if timeout is None else timeout)
        return flushed

    def keep_house(self) -> None:
        self.inbox.mark(self.sequencer.keep_house)

    def finish(self, reason: str) -> None:
        self.closed |= reason == "closed"
        self.inbox.put(NOTE, 0, self.sequencer.wind_up, reason)

    def after_fork(self) -> None:
        self.inbox, policies = self.writer.inbox, self._policies.twin()
        self.sequencer = Sequencer(self.settings, self.writer, policies, self.notices, self._start)
        self.turns = Placer(self.sequencer)
        self.inbox.keeps_context = any(map(callable, self.settings.redact))  # a rule may read it
        self.live = self.sequencer.sessions.live  # callers may look, but never change it

    def _unnamed_sid(self) -> str:
        if sid := self._submitters_sid():
            return sid
        request = self.served()
        return request.own_sid if request else process_sid()

    def _submitters_sid(self) -> str:
        sid = inherited.bound_by_submitter().get(self.settings.sid_key)
        return "" if sid is None else as_id(sid)

    def _log_message(self, message: Event, keys: EventDict) -> str:
        if message.sid == process_sid() and self.has_named_sessions:
            self.notices.once("unnamed", _UNNAMED)
        prompt, session = LoggedPrompt.of(message.message), self.live.get(message.sid)
        cwd = max((session.cwd if session else message.cwd) or "", self._longest_folder, key=len)
        self.sequencer.seal(message, self._policies.of(message.sid), cwd, None)
        if self.inbox.is_full:
            message.data, message.ctx = "", None
            self.inbox.put(ESSENTIAL, 0, self._lose_event, message, "queue_full")
        else:
            size = len(message.data) + len(message.ctx or "")
            context = self.bound_context()
            caller = Caller(self.callers, self.served(), context)
            self.callers.latest.set(caller)
            own, bound = self._scalars(keys), self._scalars(as_the_host_logs_it(context))
            self.inbox.put(
                ESSENTIAL, size, self._write_message, message, prompt, caller, own, bound
            )
        return message.hash or ""

    def _scalars(self, keys: EventDict) -> bytes:
        """Those that can be tags, frozen."""
        unwanted = ("message", self.settings.sid_key)
        return to_json(
            {k: v for k, v in keys.items() if k not in unwanted and isinstance(v, _SCALARS)}
        )

    def _outline(self, event_dict: EventDict) -> Event:
        """As much of a call as is needed to count its loss in the right place."""
        ids = {key: event_dict.get(key) for key in ("event", self.settings.sid_key, "turn_id")}
        return self.calls.read("", {key: ids[key] for key in ids if ids[key] is not None})

    # The rest runs in the drain.

    def _write_event(self, event: Event) -> None:
        sequencer, name = self.sequencer, event.name
        event.drained = True
        if name == format.FEEDBACK and (apart := place_apart(event)):
            sequencer.write(event, apart)
            return
        ref = sequencer.sessions.stamp(event, self.inbox.now)
        if name in _ENDINGS and (held := ref.session.held.get(ref.turn)):
            sequencer.write_held(held.ref, held.parts)  # and keeps it, since parts can still follow
        sequencer.write_logged(event, ref)
        if ref.session.tags and not ref.turn.tag_keys:
            note_tags(sequencer, ref)
        if name == format.SHUTDOWN:
            sequencer.sessions.end(event.sid, "shutdown")
        elif name in format.TURN_ENDINGS:
            for observer in self.observers:
                observer.turn_ended()

    def _write_message(
        self, message: Event, prompt: LoggedPrompt, caller: Caller, own: bytes, bound: bytes
    ) -> None:
        message.drained = True
        stored, unstored = (tags_in(format.parse_json(keys, {})) for keys in (own, bound))
        caller.catch_up(unstored)
        ref = write_logged_message(
            self.sequencer, self.turns.conversations, message, prompt, caller
        )
        note_tags(self.sequencer, ref, stored=stored, unstored=unstored)

    def _lose_event(self, event: Event, reason: str) -> None:
        """The exception may have come after it was queued. A lost prompt still opens its turn."""
        if not event.drained:
            event.drained = True
            ref = self.sequencer.sessions.stamp(event, self.inbox.now)
            self.sequencer.losses.add(ref, reason, event.hash, queued=False)

    def _find_turn(self, sid: str, cwd: str | None, caller: Caller, found: list[str]) -> None:
        ref = self.sequencer.place(sid, None, cwd)
        caller.catch_up({})
        caller.arrive_in(ref.session)
        if own := turn_of_task(caller):
            ref = own
        elif caller.request_key:  # The request's calls are still to come, and will find this turn.
            ref = ref.session.reserve_turn()
            web_requests.note_turn(caller, ref)
        elif caller.own.conversation and caller.memory.is_shared:
            ref = caller.own.conversation.ref
        found.append(format.turn_ref(sid, ref.session.run, ref.turn.id))

    def _write_failed_request(self, request: ServedRequest, error: str) -> None:
        if ref := request.working_in:
            self.sequencer.write_own(format.REQUEST_FAILED, {"error": error}, ref)

    def _tag_session(self, sid: str, tags: dict[str, str], cwd: str | None) -> None:
        self.sequencer.place(sid, None, cwd).session.tags |= tags

    def _move_session(self, sid: str, cwd: str) -> None:
        self.sequencer.place(sid, None, cwd).session.cwd = cwd


_UNNAMED = (
    "a user message named no session, so it went to the process's own. Log it inside "
    "`with rec.session(sid)`, or from a thread pool through that session's handle."
)
