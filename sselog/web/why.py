"""The findings of `sselog why`, as the page has them."""

from sselog.findings.finding import id_of
from sselog.findings.search import search
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs
from sselog.read.turns.model import Turn

MOST_TURNS = 500  # The page asks about the latest of those that it shows.


def findings_json(logs: Logs, turns: list[Turn]) -> list[Json]:
    keys = {id_of(turn): turn._key for turn in turns}
    return [
        finding.as_dict()
        | {
            "headline": finding.headline,
            "evidence": finding.evidence,
            "turns": [keys[name] for name in finding.turns if name in keys],
        }
        for finding in search(logs, turns[-MOST_TURNS:]).findings
    ]
