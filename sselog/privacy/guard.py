"""Applies the privacy settings to one recorder's sessions and log calls."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sselog import format
from sselog.events.sessions import SessionState, Turn
from sselog.privacy.held_text import HeldText
from sselog.privacy.screen import Screen
from sselog.privacy.stream import StreamScreen
from sselog.privacy.structure import is_token
from sselog.processors.selection import Call
from sselog.recording.entries import Entries
from sselog.recording.ledger import Ledger, Place
from sselog.settings import Settings

_OPEN_TURNS = 64
_SESSIONS_WITH_IDENTIFIERS = 100_000


class _Pending(NamedTuple):
    place: Place
    screen: Screen
    text: HeldText
    context: dict[str, Any]  # the first value of each of its events' other keys
    named: bool  # its events name their turn, so a later prompt does not end it


class Guard:
    def __init__(self, settings: Settings, ledger: Ledger, entries: Entries) -> None:
        self._settings, self._ledger, self._entries = settings, ledger, entries
        self._general = Screen(settings, self._note_failure) if settings.hides_text else None
        # Identifiers outlast their session's state, since a session can come back. The compiled
        # screens are larger, and last only while a session or a stream holds them.
        self._identifiers: OrderedDict[str, frozenset[str]] = OrderedDict()
        self._screens: WeakValueDictionary[str, Screen] = WeakValueDictionary()
        ledger.before_message = lambda session: self._release(session, named=False)
        ledger.before_session_end = lambda session: self._release(session, named=True)
        ledger.public_folder = self._public_folder

    def screen_of(self, sid: str) -> Screen | None:
        if (identifiers := self._identifiers.get(sid)) is None:
            return self._general
        screen = self._screens.get(sid) or Screen(self._settings, self._note_failure, identifiers)
        screen.add_identifiers(identifiers)
        self._screens[sid] = screen
        if session := self._ledger.sessions.live.get(sid):
            session.notes[Screen] = screen
        return screen

    def stream_screen(self, sid: str, earlier: StreamScreen | None) -> StreamScreen | None:
        """A served stream can move to another session, and takes its held text along."""
        if earlier is None:
            return StreamScreen(screen) if (screen := self.screen_of(sid)) else None
        if sid in self._identifiers:
            earlier.screen = self.screen_of(sid) or earlier.screen
        return earlier

    def add_identifiers(self, sid: str, identifiers: Iterable[str]) -> None:
        with self._ledger.gate.lock:
            self._identifiers[sid] = self._identifiers.get(sid, frozenset()).union(identifiers)
            self._identifiers.move_to_end(sid)
            if len(self._identifiers) > max(
                _SESSIONS_WITH_IDENTIFIERS, self._settings.max_sessions
            ):
                self._identifiers.popitem(last=False)

    def screened(self, sid: str, call: Call) -> Call | None:
        """The call as it may be stored, or None if it was one part of a text, and is written."""
        if (screen := self.screen_of(sid)) is None:
            return call
        if not screen.is_clean(sid) or not screen.is_clean(call.turn_id or ""):
            self._ledger.notices.once("ids", _IDS_ARE_STORED)
        usable = screen.is_clean(call.name) and (screen.keeps_text or is_token(call.name))
        call = call._replace(name=(name := call.name if usable else "message"))
        data = format.parse_json(call.data, call.data)
        if screen.is_part(name, data, streamed=call.verbatim):
            self._ledger.run(self._write_part, screen, sid, call, data)
            return None
        if name in (format.TURN_COMPLETED, format.TURN_ABORTED, format.SHUTDOWN):
            self._ledger.run(self._end_turn, sid, call.turn_id)
        return call._replace(
            data=screen.whole(name, call.data), ctx=call.ctx and screen.whole("", call.ctx)
        )

    def _note_failure(self, error: Exception) -> None:
        self._ledger.errors += 1
        message = f"redaction failed with {type(error).__name__}, so content was left out"
        self._ledger.notices.sparingly("redaction", message)

    def _public_folder(self, session: SessionState) -> str | None:
        screen = self.screen_of(session.sid)
        return screen.folder(session.cwd) if screen and session.cwd else session.cwd

    # The rest runs in the gate.

    def _write_part(self, screen: Screen, sid: str, call: Call, data: Any) -> None:
        place = self._ledger.place(sid, call.turn_id)
        turns = _pending_in(place.session)
        earlier = turns.get(place.mark.turn)
        text = earlier.text if earlier else screen.new_held_text()
        context = earlier.context if earlier else {}
        turns[place.mark.turn] = _Pending(place, screen, text, context, call.turn_id is not None)
        ctx = call.ctx and screen.context_of_part(call.ctx, context)
        stored = screen.part(call.name, call.data, data, text)
        encoded = self._entries.encode(sid, call.name, stored, turn_id=call.turn_id, ctx=ctx)
        self._ledger.write(place, encoded.entry)
        if len(turns) > _OPEN_TURNS:
            self._write_text(turns.pop(next(iter(turns))))

    def _end_turn(self, sid: str, turn_id: str | None) -> None:
        session, mark = self._ledger.place(sid, turn_id)
        if pending := _pending_in(session).get(mark.turn):
            self._write_text(pending)

    def _release(self, session: SessionState, *, named: bool) -> None:
        turns = session.notes.get(_Pending, {})
        for turn in [turn for turn, pending in turns.items() if named or not pending.named]:
            self._write_text(turns.pop(turn))

    def _write_text(self, pending: _Pending) -> None:
        screen = self.screen_of(pending.place.session.sid) or pending.screen
        for payload in screen.release(pending.text):
            entry = self._entries.own(pending.place.session.sid, format.TEXT, payload).entry
            self._ledger.write(pending.place, entry, essential=True)


def _pending_in(session: SessionState) -> dict[Turn, _Pending]:
    return session.notes.setdefault(_Pending, {})  # type: ignore[no-any-return]


_IDS_ARE_STORED = (
    "a session or turn id matches a redaction rule. Ids are stored as given: use opaque ones."
)
