"""The filters that ask about a whole turn: its tags, outcome, models, failures and score."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from sselog.errors import SettingError
from sselog.protocol.model_names import without_version
from sselog.read.record import Record
from sselog.read.turns.model import Turn
from sselog.tags import tag_text

Tags = Mapping[str, object] | str | Sequence[str]

_OUTCOMES = (
    "complete", "length", "refused", "error", "truncated", "abandoned", "aborted", "unfinished",
    "unknown",
)  # fmt: skip
_INCOMPLETE = "incomplete"
# Each kind of failure, with the column that counts it.
FAILURES = {"call": "failed_calls", "tool": "failed_tools", "agent": "failed_agents"}
_OPERATORS = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "==": eq, "!=": ne}
_COMPARISON = re.compile(r"\s*(<=?|>=?|==?|!=)?\s*(-?(?:\d+\.?\d*|\.\d+))\s*")


class Comparison(NamedTuple):
    """A test of a number, such as "<0.5"."""

    sign: str
    number: float

    @classmethod
    def of(cls, name: str, given: object) -> "Comparison":
        match = _COMPARISON.fullmatch(str(given))
        if match is None:
            raise SettingError(f"bad {name}: expected a number, as in 1 or '<0.5', got {given!r}")
        return cls(match[1] or "=", float(match[2]))

    def __str__(self) -> str:
        return f"{self.sign}{self.number:g}"

    def holds_for(self, value: float | None) -> bool:
        return value is not None and bool(_OPERATORS[self.sign](value, self.number))


@dataclass(frozen=True)
class TurnFilter:
    """A turn needs one of the values of each tag, one of the outcomes and one of the models."""

    tags: dict[str, list[str]]
    outcomes: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()  # it needs a failure of one of these kinds
    score: Comparison | None = None
    # Reads the log, and gives the test of whether a record is in such a turn. See `membership`.
    find_records: Callable[[], Callable[[Record], bool]] | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        tag: Any = None,
        outcome: Any = None,
        model: Any = None,
        failed: Any = None,
        score: Any = None,
    ) -> "TurnFilter | None":
        """Check the filters as a caller gives them. Return None if none is given."""
        failures = _texts("failed", failed)
        if unknown := set(failures) - FAILURES.keys():
            raise SettingError(f"bad failed: expected {', '.join(FAILURES)}, got {min(unknown)!r}")
        wanted_score = None if score is None else Comparison.of("score", score)
        outcomes, models = _texts("outcome", outcome), _texts("model", model)
        known = (*_OUTCOMES, _INCOMPLETE)
        for each in outcomes:
            if each not in known:
                raise SettingError(f"bad outcome: expected one of {', '.join(known)}, got {each!r}")
        wanted = cls(_checked_tags(tag), outcomes, models, failures, wanted_score)
        return None if wanted == cls({}) else wanted

    @property
    def needs_a_finished_turn(self) -> bool:
        return bool(self.outcomes or self.failed or self.score)

    def __str__(self) -> str:
        """Return the filters as they are written on the command line."""
        given = [f"--tag {key}={value}" for key, values in self.tags.items() for value in values]
        given += [f"--outcome {each}" for each in self.outcomes]
        given += [f"--failed {each}" for each in self.failed]
        given += [f"--score '{self.score}'"] if self.score else []
        return " ".join(given + [f"--model {each}" for each in self.models])

    def admits(self, turn: Turn) -> bool:
        has_such_a_failure = any(getattr(turn, FAILURES[kind]) for kind in self.failed)
        return (
            self.admits_tags(turn.tags)
            and self.admits_outcome(turn.outcome)
            and self.admits_models(models_of(turn))
            and (has_such_a_failure or not self.failed)
            and (self.score is None or self.score.holds_for(turn.score))
        )

    def admits_tags(self, tags: Mapping[str, str]) -> bool:
        return all(tags.get(key) in values for key, values in self.tags.items())

    def rules_out(self, tags: Mapping[str, str]) -> bool:
        """Return whether one of the wanted keys has another value already."""
        return any(key in tags and tags[key] not in values for key, values in self.tags.items())

    def admits_outcome(self, outcome: str) -> bool:
        wanted = self.outcomes
        return not wanted or outcome in wanted or (_INCOMPLETE in wanted and outcome != "complete")

    def admits_models(self, used: Iterable[str | None]) -> bool:
        return not self.models or any(name and _is_one_of(name, self.models) for name in used)


def models_of(turn: Turn) -> Iterator[str | None]:
    yield turn.model
    yield from (each.model for each in turn.charges)
    yield from (each.model for each in turn.streams if each.direction != "served")


_NO_VALUES = (type(None), list, tuple, set, dict)


@lru_cache(1024)
def _is_one_of(model: str, globs: tuple[str, ...]) -> bool:
    """Return whether a glob fits the model's name, with or without its provider and its date."""
    names = {model.lower(), model.lower().rpartition("/")[2]}
    names |= set(map(without_version, names))
    return any(
        glob.lower() == name or fnmatchcase(name, glob.lower()) for name in names for glob in globs
    )


def _checked_tags(given: Any) -> dict[str, list[str]]:
    """Return the wanted values of each tag, from a mapping or from `KEY=VALUE` texts."""
    tags: dict[str, list[str]] = {}
    for key, value in given.items() if isinstance(given, Mapping) else _pairs(given):
        has_a_key = isinstance(key, str) and key != ""
        has_a_value = not isinstance(value, _NO_VALUES) and value != ""
        if not (has_a_key and has_a_value):
            raise SettingError(f"bad tag: expected a key and a value, got {key!r}={value!r}")
        tags.setdefault(key, []).append(tag_text(getattr(value, "value", value)))
    return tags


def _pairs(given: Any) -> Iterable[tuple[str, str]]:
    for each in _texts("tag", given):
        key, equals, value = each.partition("=")
        if not equals:
            raise SettingError(f"bad tag: expected KEY=VALUE, as in user_id=42, got {each!r}")
        yield key, value


def _texts(name: str, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    found = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    if not all(isinstance(each, str) and each for each in found):
        raise SettingError(f"bad {name}: expected some text, or a list of texts, got {given!r}")
    return found
