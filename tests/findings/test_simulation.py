"""Faults that are planted among healthy traffic are found, and priced as a rerun would be."""

import pytest

import sselog
from findings.simulation import AGENTS, CASES, FAULTS, simulate

SEED = 26


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """For each API, the log and the provider's account of a run without a fault."""
    logs = {api: tmp_path_factory.mktemp(api) / "log.jsonl" for api in AGENTS}
    return {api: (log, simulate(log, api, SEED)) for api, log in logs.items()}


@pytest.mark.parametrize("api", AGENTS)
def test_a_healthy_run_has_no_finding(api, healthy):
    log, run = healthy[api]
    assert sum(turn.cost for turn in sselog.turns(log)) == pytest.approx(run.dollars)
    assert sselog.why(log) == []


@pytest.mark.parametrize(("api", "fault"), CASES)
def test_a_planted_fault_is_the_only_finding(api, fault, healthy, log_path):
    run = simulate(log_path, api, SEED, fault)
    kind, cause, figure = FAULTS[fault]
    [finding] = sselog.why(log_path)
    assert (finding.kind, finding.cause) == (kind, cause)
    assert all(turn.startswith("planted") for turn in finding.turns)
    if figure:
        lost = getattr(run, figure) - getattr(healthy[api][1], figure)
        assert getattr(finding, figure) == pytest.approx(lost, rel=0.05)


@pytest.mark.parametrize("api", AGENTS)
def test_no_dollar_is_counted_twice(api, healthy, log_path):
    run = simulate(log_path, api, SEED, "system", "unused_tools", "large_result", "loop")
    found = sselog.why(log_path)
    assert {each.kind for each in found} == {"cache_miss", "unused_tools", "large_result", "loop"}
    dollars = [each.dollars for each in found]
    assert dollars == sorted(dollars, reverse=True)
    assert sum(dollars) == pytest.approx(run.dollars - healthy[api][1].dollars, rel=0.05)


@pytest.mark.parametrize(
    ("fault", "settings", "expected"),
    [
        (None, {"content": "none"}, []),
        ("loop", {"content": "none"}, []),  # Equal sizes do not show equal texts.
        ("system", {"content": "none"}, [("cache_miss", "unknown")]),
        ("expired", {"content": "none"}, [("cache_miss", "expired")]),
        ("not_requested", {"content": "none"}, [("cache_miss", "not_requested")]),
        ("large_result", {"content": "none"}, [("large_result", "read_file")]),
        ("unused_tools", {"content": "none"}, []),  # The definitions' names are hidden.
        ("provider_stall", {"content": "none"}, [("stall", "provider")]),
        ("quota", {"content": "none"}, [("quota", "tokens")]),
        (None, {"requests": "none"}, []),
        ("retries", {"requests": "none"}, [("retries", "rate_limit")]),
    ],
)
def test_a_log_that_keeps_less_tells_what_it_can(fault, settings, expected, log_path):
    simulate(log_path, "anthropic", SEED, fault, **settings)
    assert [(each.kind, each.cause) for each in sselog.why(log_path)] == expected


def test_one_turn_is_judged_against_the_turn_before_it(log_path):
    simulate(log_path, "anthropic", SEED, "expired")
    [of_all] = sselog.why(log_path)
    assert sselog.why(log_path, of_all.turns[0]) == [of_all]
    assert sselog.why(log_path, sid="calm") == []
