"""Sees to it that no event waits long for the rest of what may be a credential."""

from collections.abc import Callable

from sselog.events.event import Event
from sselog.events.masking import Masking, SplitTexts, part_in
from sselog.events.sessions import SessionState, TurnCounter, TurnRef
from sselog.settings import Settings
from sselog.sink.inbox import Inbox

Write = Callable[[Event, TurnRef], object]

_LONGEST_WAIT = 1.0  # seconds, and up to one more until the writer next keeps house
_TURNS_FOLLOWED = 16  # of one session


class Waiting:
    """All the streams and turns of one process that have an event waiting."""

    def __init__(
        self, settings: Settings, masking: Masking, inbox: Inbox, now_as_text: Callable[[], str]
    ) -> None:
        self._masking, self._inbox, self._now_as_text = masking, inbox, now_as_text
        self._may_wait = settings.durability == "queue"  # else its caller waits for the file
        self._since: dict[SplitTexts[TurnRef], tuple[Event, float]] = {}

    def new_texts(self, write: Write) -> SplitTexts[TurnRef]:
        return SplitTexts(self._masking, write, self._note_wait)

    def add_log_call(self, event: Event, ref: TurnRef, write: Write) -> None:
        turns = ref.session.notes.get(Waiting)
        texts = turns.get(ref.turn) if turns else None
        parsed = part_in(event)
        if texts:
            texts.add(event, ref, parsed)
        elif parsed is None:
            write(event, ref)
        else:
            self._follow_turn(ref, write).add(event, ref, parsed)

    def release(self, texts: SplitTexts[TurnRef], *, is_complete: bool) -> None:
        if self._since.pop(texts, None):
            texts.release(is_complete=is_complete)

    def release_log_calls(self, session: SessionState, *, is_complete: bool) -> None:
        for texts in list(session.notes.get(Waiting, {}).values()):
            self.release(texts, is_complete=is_complete)

    def release_overdue(self) -> None:
        for texts, (_, since) in list(self._since.items()):
            if self._inbox.now - since >= _LONGEST_WAIT:
                self.release(texts, is_complete=False)

    def release_all(self) -> None:
        for texts in list(self._since):
            self.release(texts, is_complete=False)

    def _follow_turn(self, ref: TurnRef, write: Write) -> SplitTexts[TurnRef]:
        turns: dict[TurnCounter, SplitTexts[TurnRef]] = ref.session.notes.setdefault(Waiting, {})
        texts = turns[ref.turn] = self.new_texts(write)
        if len(turns) > _TURNS_FOLLOWED:
            self.release(turns.pop(next(iter(turns))), is_complete=False)
        return texts

    def _note_wait(self, texts: SplitTexts[TurnRef], newest: Event) -> None:
        first = texts.first_waiting
        if first is None:
            self._since.pop(texts, None)
        elif not self._may_wait:
            texts.release(is_complete=False)
        else:
            newest.t = self._now_as_text()
            if texts not in self._since or self._since[texts][0] is not first:
                self._since[texts] = first, self._inbox.now
