import re
from collections.abc import Iterable

import orjson
from structlog.typing import EventDict

from sselog.events.calls import CallReader, format_exception
from sselog.events.masking import Masking
from sselog.events.values import to_json
from sselog.processors._chain import keys_of, write_back
from sselog.settings import BUILT_IN_RULES, RedactionRule, Settings


class Redact:
    """Redacts every value of a call. `rules` and `identifiers` are as in `Settings`.

    A processor sees one call at a time, so the parts of a longer text keep only their sizes; log
    the whole text in a call of its own. If a rule fails, the call keeps only its sizes too.
    """

    def __init__(
        self,
        rules: Iterable[RedactionRule] | str | re.Pattern[str] = BUILT_IN_RULES,
        *,
        identifiers: Iterable[str] = (),
        events: Iterable[str] = ("turn.",),
        sid_key: str = "sid",
    ) -> None:
        from sselog.privacy.policy import PrivacyPolicy  # its patterns take time to compile

        checked = Settings(redact=rules, redact_identifiers=identifiers)  # type: ignore[arg-type]
        self._policy = PrivacyPolicy(checked, lambda error: None)
        self._masking = Masking(is_on=checked.masks_credentials)
        self._calls, self._ids = CallReader(events, sid_key), (sid_key, "turn_id")

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        is_event = self._calls.selects(event_dict)
        ids = {key: event_dict.pop(key) for key in self._ids if key in event_dict}
        if "exc_info" in event_dict:
            format_exception(event_dict)
        # From here on only what the rules have seen is passed on, never the objects behind it.
        keys = orjson.loads(to_json(event_dict))
        if not is_event:
            text = self._policy.value(keys.pop("event", None))
            return {**self._masking.value({"event": text, **self._policy.value(keys)}), **ids}
        event = self._calls.read(method, keys)
        before = keys_of(event)
        self._policy.apply(event)
        self._masking.apply(event)
        return {**write_back(event, before, keys), "event": event.name, **ids}
