"""Gateways report usage in their own ways."""

import pytest

from read.test_cost import SONNET, listed, priced


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_usage_of_only_zeros_is_a_placeholder_and_not_a_free_call():
    assert priced(tokens=(0, 0)) == (None, "no usage")


def test_litellms_one_hour_cache_writes_have_their_own_rate():
    details = {"cache_creation_token_details": {"ephemeral_1h_input_tokens": 500}}
    raw = {"prompt_tokens_details": details}
    cost, _ = priced(model=SONNET, tokens=(1000, 100, 0, 500), raw_usage=raw)
    written = {"cache_write_tokens": 500, "cache_write_1h_tokens": 500}
    assert cost == pytest.approx(listed(SONNET, input_tokens=1000, output_tokens=100, **written))


def test_one_hour_cache_writes_that_are_reported_twice_count_once():
    hour, call = {"ephemeral_1h_input_tokens": 500}, {"model": SONNET, "tokens": (1000, 1, 0, 500)}
    once = {"cache_creation": hour}
    twice = once | {"prompt_tokens_details": {"cache_creation_token_details": hour}}
    assert priced(raw_usage=twice, **call) == priced(raw_usage=once, **call)


@pytest.mark.parametrize(("currency", "source"), [("USD", "billed"), ("CNY", "list")])
def test_only_dollars_count_as_billed(currency, source):
    named = {"currency": currency}
    for raw in ({"cost": 12} | named, {"cost": {"total_cost": 12} | named}):
        assert priced(raw_usage=raw)[1] == source
