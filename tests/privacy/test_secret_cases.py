"""The rules do on the tables of invented cases what the tables and the manual say."""

import pytest

from sselog.processors import Redact
from support.secret_cases import cases, score

TABLES = {
    "tuning": "145 of 151 (96%) | 1 of 77 (1%)",
    "fresh": "65 of 80 (81%) | 8 of 60 (13%)",
}


@pytest.mark.parametrize("table", TABLES)
def test_the_marked_cases_and_no_others_go_wrong(table):
    assert [case.line for case in cases(table) if case.is_handled == case.is_marked_wrong] == []


@pytest.mark.parametrize(("table", "expected"), TABLES.items())
def test_the_scores_are_those_behind_the_manuals_figures(table, expected):
    assert score(table) == expected


@pytest.mark.parametrize("table", TABLES)
def test_redacting_again_changes_nothing(table):
    redact = Redact()
    for case in cases(table):
        once = redact(None, "info", {"event": "e", "value": case.value})
        assert redact(None, "info", dict(once)) == once
