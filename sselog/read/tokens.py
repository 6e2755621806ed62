"""The tokens that an agent reports in its own `turn.*` events."""

from typing import cast

from sselog.protocol.dialects.base import Json, Usage, as_object, first_count
from sselog.read.rows import TOKEN_KEYS

TOKEN_COUNT = "turn.token_count"

_SPELLINGS = {
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "cache_read_tokens": ("cached_input_tokens",),
    "cache_write_tokens": (),
    "reasoning_tokens": ("reasoning_output_tokens",),
}


class RunningTotal:
    """Codex reports a total for the whole session, and often repeats it."""

    def __init__(self) -> None:
        self._total: Usage | None = None

    def added_by(self, payload: Json) -> Usage | None:
        info = as_object(payload.get("info")) or payload
        total = reported_usage(as_object(info.get("total_token_usage")))
        last = reported_usage(as_object(info.get("last_token_usage")))
        if total is None:
            return last or reported_usage(info)
        before, self._total = self._total, total
        if total == before:
            return None
        now, then = cast(Json, total), cast(Json, before or {})
        added = {key: now[key] and now[key] - (then.get(key) or 0) for key in TOKEN_KEYS}
        # The session may have begun before this log did, or have started counting anew.
        if before is None or any(count and count < 0 for count in added.values()):
            return last or total
        return cast(Usage, added)


def reported_usage(payload: Json) -> Usage | None:
    counts = as_object(payload.get("usage")) or payload
    usage = {
        key: first_count(*map(counts.get, (key, *others))) for key, others in _SPELLINGS.items()
    }
    return cast(Usage, usage) if any(count is not None for count in usage.values()) else None
