"""Which privacy policy applies to which session."""

import copy
from collections import OrderedDict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self
from weakref import WeakValueDictionary

from sselog.notices import Notices
from sselog.settings import Settings

if TYPE_CHECKING:
    from sselog.privacy import PrivacyPolicy

_SESSIONS_WITH_IDENTIFIERS = 100_000


class Policies:
    """The settings' policy, and another for each session that has identifiers of its own."""

    def __init__(self, settings: Settings, notices: Notices) -> None:
        self._settings, self._notices = settings, notices
        self.any = settings.hides_text
        self._general = self._compile(()) if settings.hides_text else None
        # Identifiers outlast their session's state, since a session can come back. The compiled
        # policies are larger, and last only while a session holds them.
        self._identifiers: OrderedDict[str, set[str]] = OrderedDict()
        self._compiled: WeakValueDictionary[frozenset[str], PrivacyPolicy] = WeakValueDictionary()

    def twin(self) -> Self:
        """One that learns of identifiers separately, and shares what has been compiled."""
        twin = copy.copy(self)
        twin._identifiers = OrderedDict((sid, {*ids}) for sid, ids in self._identifiers.items())
        return twin

    def add_identifiers(self, sid: str, identifiers: Iterable[str]) -> None:
        self.any = True
        self._identifiers.setdefault(sid, set()).update(identifiers)
        self._identifiers.move_to_end(sid)
        if len(self._identifiers) > max(_SESSIONS_WITH_IDENTIFIERS, self._settings.max_sessions):
            self._identifiers.popitem(last=False)

    def of(self, sid: str) -> "PrivacyPolicy | None":
        if (given := self._identifiers.get(sid)) is None:
            return self._general
        if (policy := self._compiled.get(identifiers := frozenset(given))) is None:
            policy = self._compiled[identifiers] = self._compile(identifiers)
        return policy

    def _compile(self, identifiers: Iterable[str]) -> "PrivacyPolicy":
        from sselog.privacy import PrivacyPolicy

        def note(error: Exception) -> None:
            self._notices.fault(error, "redaction failed, so content was left out")

        return PrivacyPolicy(self._settings, note, identifiers)
