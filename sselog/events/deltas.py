"""Which logged events look like one part of a longer text."""

import re
from functools import lru_cache
from typing import Any

SNAPSHOT_KEY = re.compile(r"snapshot$|so_?far$|^(?:partial|accumulated|cumulative)", re.IGNORECASE)
DELTA_KEYS = frozenset({"chunk", "delta", "fragment", "partial_json", "token"})
_DELTA_NAME = re.compile(
    r"delta|(?:chunk|partial|fragment|snapshot|token|stdout|stderr|stream|text)$", re.IGNORECASE
)


def is_delta(name: str, data: Any) -> bool:
    if _is_a_deltas_name(name):
        return True
    payload = data.get("payload") if isinstance(data, dict) else None
    may_grow = not name.endswith(("begin", "end", "completed", "aborted", "shutdown_complete"))
    return isinstance(payload, dict) and any(
        (key in DELTA_KEYS and key != "token")
        or (may_grow and isinstance(value, str | dict | list) and SNAPSHOT_KEY.search(key))
        for key, value in payload.items()
    )


@lru_cache(256)
def _is_a_deltas_name(name: str) -> bool:
    return _DELTA_NAME.search(name) is not None
