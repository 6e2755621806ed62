"""Finds the sources that an event cites beside its text."""

from collections.abc import Iterator
from typing import Any

_LISTS = frozenset({
    "annotations", "citations", "citationSources", "groundingChunks", "search_results",
    "urlMetadata",
})  # fmt: skip
_SPAN_OF_THE_ANSWER = "text"  # it can begin or end inside a secret, where no rule finds that


def citations_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from citations_in(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _LISTS and isinstance(inner, list):
                yield from map(_without_span, inner)
            elif isinstance(inner, dict | list):
                yield from citations_in(inner)


def _without_span(citation: Any) -> Any:
    if not isinstance(citation, dict):
        return citation
    return {key: value for key, value in citation.items() if key != _SPAN_OF_THE_ANSWER}
