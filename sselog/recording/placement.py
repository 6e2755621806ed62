"""Where one stream's records go. Every method but the first runs in the gate."""

from collections.abc import Callable
from typing import Literal

from sselog.recording import prompts
from sselog.recording.ledger import Entry, Ledger, Message, Place

# "given" is `rec.stream`: received, but by the program's own hand, so its prompts count.
Source = Literal["client", "server", "given"]


class Placement:
    def __init__(self, ledger: Ledger, source: Source, sid: str) -> None:
        self.sid = sid
        self.counts_messages = source != "client"
        self.place: Place  # set by `begin`, which is the first of its steps
        self._ledger = ledger
        self._served = prompts.request_served_by(ledger)
        self._follows = self._served if source == "server" else None
        self._pinned = ledger.peek(sid)
        self._asked: prompts.Asked | None = None
        self._attempt = 1

    def follow(self) -> bool:
        """Moves a served stream to where its request is now. True if that is somewhere new."""
        request = self._follows
        if request is None or (request.sid == self.sid and request.place is self._pinned):
            return False
        self.sid, self._pinned = request.sid, request.place
        if request.place:
            self.place = request.place
        return True

    def begin(
        self, turn_id: str | None, asked: prompts.Asked | None, start: Callable[[int], Entry]
    ) -> None:
        """`start` makes the first record, given which attempt this is."""
        place = self._ledger.place(self.sid, turn_id)
        if turn_id is None and self._pinned:
            place = self._pinned if self._pinned.session is place.session else place
        elif turn_id is None and not self.counts_messages:  # the session began after the request
            place = Place(place.session, place.session.mark_of("0"))
        if asked and not (self._follows and self._follows.has_prompt):
            place, self._attempt = prompts.place_request(
                self._ledger, place, turn_id, asked, self._served
            )
        self.place, self._asked = place, asked
        if self._follows:
            self._follows.place, self._follows.started = place, True
        self.write(start(self._attempt), essential=True)

    def write(self, entry: Entry, *, essential: bool = False) -> None:
        self._ledger.write(self.place, entry, essential=essential)

    def write_message(self, message: Message) -> None:
        self.place = prompts.stream_message(self._ledger, self.place, message, self._follows)

    def lose(self) -> None:
        self._ledger.lose(self.place)

    def end(self, entry: Entry, failed: bool, response_id: str | None) -> None:
        self.write(entry, essential=True)
        session, mark = self.place
        self._ledger.touch(session)
        if self._asked:
            conversation = prompts.Conversation.of(session)
            if failed:
                prompts.remember(conversation.failed, self._asked.body, self._attempt)
            if response_id:
                prompts.remember(conversation.marks, response_id, mark)
