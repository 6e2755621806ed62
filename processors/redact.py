import re
from collections.abc import Iterable
from typing import Any

import orjson
from structlog.processors import format_exc_info
from structlog.typing import EventDict

from sselog.events.values import to_json
from sselog.settings import BUILT_IN_RULES, RedactionRule, Settings


class Redact:
    """Redacts every value of a call. `rules` and `identifiers` are as in `Settings`.

    A processor sees one call at a time, so deltas and ``sse=`` data keep only their sizes; log
    the whole text in a call of its own. If a rule fails, the call keeps only its sizes too.
    """

    def __init__(
        self,
        rules: Iterable[RedactionRule] | str | re.Pattern[str] = BUILT_IN_RULES,
        *,
        identifiers: Iterable[str] = (),
        sid_key: str = "sid",
    ) -> None:
        from sselog.privacy.redactor import Redactor  # its patterns take time to compile

        checked = Settings(redact=rules, redact_identifiers=identifiers)  # type: ignore[arg-type]
        self._redactor = Redactor(checked.redact, checked.redact_identifiers)
        self._ids = (sid_key, "turn_id")

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        from sselog.privacy.structure import is_delta, structure_of

        ids = {key: event_dict.pop(key) for key in self._ids if key in event_dict}
        keys: dict[str, Any] = orjson.loads(to_json(format_exc_info(logger, method, event_dict)))
        event = keys.pop("event", None)
        name = event if isinstance(event, str) else ""
        if "sse" in keys:
            keys["sse"] = structure_of(keys["sse"], name)
        elif name.startswith("turn.") and is_delta(name, {"payload": keys}):
            keys = structure_of(keys, name)
        try:
            is_name = name.startswith("turn.") and not self._redactor.spans(name)
            event = event if is_name else self._redactor.value(event)
            return {"event": event, **self._redactor.value(keys), **ids}
        except Exception:
            kept_name = name if name.startswith("turn.") else "[redaction failed]"
            return {"event": kept_name, **structure_of(keys), **ids}
