"""Chooses the earlier call that a request is compared with, and finds what the provider holds."""

from typing import Any

from sselog.errors import NotStoredError
from sselog.protocol.dialects.base import as_object, as_text
from sselog.read.files.scan import Logs
from sselog.read.requests.diff import Items, Traits
from sselog.read.requests.find import SentCall, calls_before
from sselog.read.requests.rebuild import Builder, is_stored

_NAMES_A_PARENT = ("previous_response_id", "previous_interaction_id")


def parent_named_in(body: Any) -> str:
    """Return the id of the answer that a request goes on from, or "" if it names none."""
    return as_text(next(filter(None, map(as_object(body).get, _NAMES_A_PARENT)), None))


class Histories:
    """A call and the earlier ones of its session, with the history that the provider holds."""

    def __init__(self, logs: Logs, call: SentCall) -> None:
        self._call = call
        self._earlier = [each for each in calls_before(logs, call) if is_stored(each)]
        self._builder = Builder(logs, [call, *self._earlier])
        self._parents: dict[str, SentCall] = {}  # by the name of the call that goes on from it
        by_answer: dict[str, SentCall] = {}
        for each in (*self._earlier, call):
            named = parent_named_in(self._builder.body_of(each))
            if named and named in by_answer:
                self._parents[each.name] = by_answer[named]
            by_answer[as_text(each.summary.get("response_id"))] = each

    def held_for(self, call: SentCall) -> list[Any]:
        """Return the bodies of the requests that a call goes on from, oldest first."""
        bodies: list[Any] = []
        while call.name in self._parents and len(bodies) < len(self._earlier):
            call = self._parents[call.name]
            bodies.append(self._builder.body_of(call))
        return bodies[::-1]

    def previous_call(self) -> SentCall:
        """Return the call whose answer it names, else the latest with the most in common."""
        call, sent = self._call, self._call.sent
        if call.name in self._parents:
            return self._parents[call.name]
        retried = sent.get("fingerprint") if sent.get("attempt", 1) != 1 else None
        candidates = [
            each
            for each in self._earlier
            if each.sent.get("direction") == sent.get("direction")
            and not (retried and each.sent.get("fingerprint") == retried)
        ]
        if not candidates:
            raise NotStoredError(
                f"the session of {call.name} has no earlier request in the log; "
                "name one after --diff"
            )
        items, traits = Items(), dict[str, Traits]()
        for each in (*self._earlier, call):
            own = items.traits_of(self._builder.body_of(each), each.sent.get("url"))
            if each.name in self._parents:
                for section, texts in traits[self._parents[each.name].name].texts.items():
                    own.texts[section] |= texts
            traits[each.name] = own
        return max(reversed(candidates), key=lambda each: own.likeness_to(traits[each.name]))
