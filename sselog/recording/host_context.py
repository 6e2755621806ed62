"""What the host's own processors leave of its bound context, which sselog stores and tags by.

The context never passes them on its way to a record. So they are shown a copy of it, as a `debug`
call named `sselog.context`, which no renderer gets.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from structlog import DropEvent
from structlog.typing import Processor

from sselog.events.values import to_json
from sselog.format import parse_json
from sselog.interrupts import reraise_interrupt
from sselog.recording import chain

PROBE = "sselog.context"
_LEVELS_COPIED = 4

# Their processors would record, render or send the call.
_NO_SCRUBBERS = frozenset({"logfire", "sselog", "structlog", "structlog_sentry"})
_is_probing = ContextVar("sselog_probing", default=False)  # a processor may make a request itself


def as_the_host_logs_it(context: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that its processors keep, with the values that they give them."""
    scrubbers = _possible_scrubbers() if context and not _is_probing.get() else []
    if not scrubbers:
        return context
    token = _is_probing.set(True)
    try:
        line = _through(scrubbers, _as_a_line(context))
    finally:
        _is_probing.reset(token)
    kept = {key: line[key] for key in context if key in line and key != "event"}
    if missing := [key for key in context if key not in line]:
        # A key that was only renamed or nested still names the turn's user.
        elsewhere = parse_json(to_json({key: line[key] for key in line if key not in context}))
        moved = [*_values_in(elsewhere)]
        kept |= {key: context[key] for key in missing if parse_json(to_json(context[key])) in moved}
    return kept


def _as_a_line(context: dict[str, Any]) -> dict[str, Any]:
    """Make a log call of the context, with the keys that structlog's own processors add."""
    added = {"level": "debug", "logger": "sselog", "timestamp": datetime.now(UTC).isoformat()}
    return {**added, **_copied(context, _LEVELS_COPIED), "event": PROBE}


def _copied(value: Any, levels: int) -> Any:
    """Copy nested containers, so that a processor which masks in place spares the host's own."""
    if levels and type(value) is dict:
        return {key: _copied(member, levels - 1) for key, member in value.items()}
    if levels and type(value) is list:
        return [_copied(item, levels - 1) for item in value]
    return value


def _possible_scrubbers() -> list[Processor]:
    before_the_renderer = chain.processors()[:-1]
    return [each for each in before_the_renderer if _package_of(each) not in _NO_SCRUBBERS]


def _package_of(processor: Callable[..., object]) -> str:
    return str(getattr(processor, "__module__", "")).partition(".")[0]


def _through(scrubbers: list[Processor], line: dict[str, Any]) -> dict[str, Any]:
    logger = logging.getLogger("sselog")
    for scrub in scrubbers:
        try:
            result = scrub(logger, "debug", line)
        except DropEvent:  # it filters lines, which says nothing about their keys
            continue
        except Exception as error:  # it expects keys that only a real call has
            reraise_interrupt(error)
            continue
        if not isinstance(result, Mapping):
            break
        line = dict(result)
    return line


def _values_in(value: Any) -> Iterator[Any]:
    yield value
    for member in value.values() if isinstance(value, dict) else ():
        yield from _values_in(member)
