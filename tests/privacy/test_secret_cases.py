"""The rules do on the tables of invented cases what the tables and the manual say."""

import pytest

from sselog.processors import Redact
from support import ROOT
from support.secret_cases import cases, score

TABLES = {"tuning": "First set, tuned on", "fresh": "Second set, after further tuning"}


@pytest.mark.parametrize("table", TABLES)
def test_the_marked_cases_and_no_others_go_wrong(table):
    assert [case.line for case in cases(table) if case.is_handled == case.is_marked_wrong] == []


@pytest.mark.parametrize(("table", "row"), TABLES.items())
def test_the_manual_gives_the_scores(table, row):
    assert f"| {row} | {score(table)} |" in (ROOT / "docs/privacy.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("table", TABLES)
def test_redacting_again_changes_nothing(table):
    redact = Redact()
    for case in cases(table):
        once = redact(None, "info", {"event": "e", "value": case.value})
        assert redact(None, "info", dict(once)) == once
