"""Applies the privacy settings to one recorder's sessions and log calls."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sselog import format
from sselog.privacy.held import HeldText
from sselog.privacy.screen import Screen
from sselog.privacy.stream import StreamScreen
from sselog.processors._sessions import SessionState, Turn
from sselog.processors.selection import Call
from sselog.recording.entries import Entries
from sselog.recording.ledger import Ledger, Place
from sselog.settings import Settings

_OPEN_TURNS = 64


class _Pending(NamedTuple):
    place: Place
    screen: Screen
    text: HeldText
    named: bool  # its events name their turn, so a later prompt does not end it


class Guard:
    def __init__(self, settings: Settings, ledger: Ledger, entries: Entries) -> None:
        self._settings, self._ledger, self._entries = settings, ledger, entries
        self._general = Screen(settings, self._note_failure) if settings.hides_text else None
        # Kept until the program ends the session: one that is only evicted may come back.
        self._by_sid: dict[str, Screen] = {}
        ledger.before_message = lambda session: self._release(session, named=False)
        ledger.before_session_end = lambda session: self._release(session, named=True)
        ledger.public_folder = self._public_folder

    def screen_of(self, sid: str) -> Screen | None:
        return self._by_sid.get(sid) or self._general

    def stream_screen(self, sid: str, earlier: StreamScreen | None) -> StreamScreen | None:
        """A served stream can move to another session, and takes its held text along."""
        screen = self._by_sid.get(sid) or (earlier.screen if earlier else self._general)
        if screen and earlier:
            earlier.screen = screen
        return earlier or (StreamScreen(screen) if screen else None)

    def add_identifiers(self, sid: str, identifiers: Iterable[str]) -> None:
        if sid not in self._by_sid:
            self._by_sid.setdefault(sid, Screen(self._settings, self._note_failure, identifiers))
        self._by_sid[sid].add_identifiers(identifiers)

    def forget(self, sid: str) -> None:
        self._by_sid.pop(sid, None)

    def screened(self, sid: str, call: Call) -> Call | None:
        """The call as it may be stored, or None if it was one part of a text, and is written."""
        if (screen := self.screen_of(sid)) is None:
            return call
        if not screen.is_clean(sid) or not screen.is_clean(call.turn_id or ""):
            self._ledger.notices.once("ids", _IDS_ARE_STORED)
        name = call.name if screen.is_clean(call.name) else "message"
        call = call._replace(name=name, ctx=call.ctx and screen.whole("", call.ctx))
        data = format.parse_json(call.data, call.data)
        if screen.is_part(name, data, streamed=call.verbatim):
            self._ledger.run(self._write_part, screen, sid, call, data)
            return None
        if name in (format.TURN_COMPLETED, format.TURN_ABORTED, format.SHUTDOWN):
            self._ledger.run(self._end_turn, sid, call.turn_id)
        return call._replace(data=screen.whole(name, call.data))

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
        turns[place.mark.turn] = _Pending(place, screen, text, call.turn_id is not None)
        stored = screen.part(call.name, call.data, data, text)
        encoded = self._entries.encode(sid, call.name, stored, turn_id=call.turn_id, ctx=call.ctx)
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
        for payload in pending.screen.release(pending.text):
            entry = self._entries.own(pending.place.session.sid, format.TEXT, payload).entry
            self._ledger.write(pending.place, entry, essential=True)


def _pending_in(session: SessionState) -> dict[Turn, _Pending]:
    return session.notes.setdefault(_Pending, {})  # type: ignore[no-any-return]


_IDS_ARE_STORED = (
    "a session or turn id matches a redaction rule. Ids are stored as given: use opaque ones."
)
