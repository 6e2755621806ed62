"""An incident is one time that something went wrong. A finding is all those of one cause."""

from dataclasses import dataclass, field

from sselog.findings.ledger import Claim
from sselog.protocol.dialects.base import Json
from sselog.read.turns.model import Turn


@dataclass(kw_only=True)
class Incident:
    """What a kind of finding reports. Its texts are whole sentences, but for the headline."""

    turn: Turn
    cause: str
    headline: str  # true of every incident with this cause
    evidence: str  # of this one
    advice: str
    example: list[str] | None = None  # arguments of `sselog`; by default it shows the turn
    claims: list[Claim] = field(default_factory=list)
    seconds: float | None = None
    estimated: bool = False
    weight: float = 0  # chooses the example where neither dollars nor seconds do


@dataclass(kw_only=True)
class Finding:
    """Something that cost money or time. The evidence and the example are of its dearest case."""

    kind: str
    cause: str
    count: int
    dollars: float | None
    seconds: float | None
    estimated: bool  # else its figures are measured
    headline: str
    evidence: str
    advice: str
    example: list[str]  # the arguments of the `sselog` command that shows it
    turns: list[str]  # ids that every command takes, the dearest first

    @property
    def summary(self) -> str:
        return f"{self.headline}. {self.evidence}"

    def as_dict(self) -> Json:
        return {name: getattr(self, name) for name in _KEYS}


_KEYS = ("kind", "cause", "count", "dollars", "seconds", "estimated", "summary", "advice", "turns")

_Size = tuple[float, float, float]  # dollars, seconds and weight


class Merger:
    """Sums up incidents by kind and cause, and keeps none of them."""

    def __init__(self) -> None:
        self._findings: dict[tuple[str, str], Finding] = {}
        self._dearest: dict[tuple[str, str], _Size] = {}
        self._turns: dict[tuple[str, str], dict[str, _Size]] = {}

    def add(self, kind: str, incident: Incident, dollars: float | None) -> None:
        key, turn = (kind, incident.cause), id_of(incident.turn)
        size = (dollars or 0, incident.seconds or 0, incident.weight)
        own = Finding(
            kind=kind,
            cause=incident.cause,
            count=1,
            dollars=dollars,
            seconds=incident.seconds,
            estimated=incident.estimated,
            headline=incident.headline,
            evidence=incident.evidence,
            advice=incident.advice,
            example=incident.example or ["show", turn],
            turns=[],
        )
        known = self._findings.get(key)
        if known is None or size > self._dearest[key]:
            self._findings[key], self._dearest[key] = own, size
        if known:
            merged = self._findings[key]
            merged.count = known.count + 1
            merged.dollars = _sum(known.dollars, dollars)
            merged.seconds = _sum(known.seconds, incident.seconds)
            merged.estimated = known.estimated or incident.estimated
        turns = self._turns.setdefault(key, {})
        turns[turn] = max(size, turns.get(turn, size))

    def finish(self) -> list[Finding]:
        """Return them by dollars, then by seconds, then by count."""
        for key, finding in self._findings.items():
            turns = self._turns[key]
            finding.turns = sorted(turns, key=turns.__getitem__, reverse=True)
            finding.dollars = None if finding.dollars is None else round(finding.dollars, 8)
            finding.seconds = None if finding.seconds is None else round(finding.seconds, 3)
        return sorted(
            self._findings.values(),
            key=lambda each: (each.dollars or 0, each.seconds or 0, each.count),
            reverse=True,
        )


def id_of(turn: Turn) -> str:
    """Return an id for the turn that every command takes."""
    return turn.turn_ref or f"{turn.sid}__turn_{turn.turn_id}"


def excerpt(text: str, most: int = 100) -> str:
    """Return the start of a logged text, on one line."""
    words = " ".join(text[: 4 * most].split())
    return words if len(words) <= most else f"{words[: most - 1]}…"


def quoted(text: str, most: int = 100) -> str:
    return f'"{excerpt(text, most)}"'


def _sum(one: float | None, other: float | None) -> float | None:
    return None if one is None and other is None else (one or 0) + (other or 0)
