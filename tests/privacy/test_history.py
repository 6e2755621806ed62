"""`Redactor.history` gives what `value` gives, and does the work only for what is new."""

import copy
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sselog.privacy import remembered
from sselog.privacy.redactor import Redactor
from sselog.privacy.rules import BUILT_IN

WORDS = [
    "a@example.org", "4111111111111111", "--password", "mysql", "-phunter22", "X-Api-Key", "Zoë",
    "token=abc123", "DB_PASSWORD", "hunter22", '{"to": "a@example.org"}', "[redacted:email]",
    "line\n", '"', "\ud83d", "T-12", "",
]  # fmt: skip
TEXTS = st.sampled_from(WORDS) | st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join)
KEYS = st.sampled_from(["messages", "request", "name", "value", "password", "a@example.org"])
SCALARS = st.sampled_from([None, True, 1, 1.0, -0.0, 4111111111111111, 10**30, float("nan")])
VALUES = st.recursive(
    TEXTS | SCALARS | st.just(("a@example.org",)),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=12,
)
REDACTORS = [
    Redactor(BUILT_IN),
    Redactor(["emails", re.compile(r"T-\d+")], ["Zoë"]),
    Redactor(["secrets", str.upper]),
]


@settings(max_examples=200)
@given(st.dictionaries(KEYS, VALUES | st.lists(TEXTS, max_size=5)) | VALUES)
def test_it_is_the_same_as_value_the_first_time_and_after(body):
    for redactor in REDACTORS * 2:
        assert repr(redactor.history(body)) == repr(redactor.value(body))


@pytest.mark.parametrize("wrap", [lambda body: body, lambda body: {"request": body}])
def test_only_what_is_new_is_read_again(wrap):
    read = []
    redactor = Redactor(["emails", lambda text: read.append(text) or text])
    body = {"system": "Be brief", "tools": [{"name": "mail"}], "messages": ["To a@example.org"]}
    first = redactor.history(wrap(body))
    expected = copy.deepcopy(first)
    first.get("request", first)["tools"][0].clear()  # a result is the caller's own
    read.clear()
    assert redactor.history(wrap(body)) == expected
    body["messages"].append("New")
    redactor.history(wrap(body))
    assert read == ["New"]


def test_what_it_remembers_is_small_and_has_no_secret(monkeypatch):
    monkeypatch.setattr(remembered, "_memory", memory := remembered._Memory())
    monkeypatch.setattr(remembered, "_GENERATION_BYTES", 50_000)
    redactor = Redactor(["emails"])
    redactor.history({"messages": [f"{at} a@example.org" for at in range(2000)]})
    redactor.history(["x " * 20_000 + "a@example.org", json.dumps({"to": "a@example.org"})])
    assert "redacted:email" in repr(vars(memory))
    assert "example" not in repr(vars(memory))
    assert len(repr(vars(memory))) < 30_000


def test_two_threads_share_a_redactor_while_it_forgets(monkeypatch):
    monkeypatch.setattr(remembered, "_GENERATION_BYTES", 20_000)
    redactor = Redactor(BUILT_IN)
    bodies = [{"messages": [f"{at} a@example.org" for at in range(n)]} for n in range(100)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(redactor.history, bodies)) == list(map(redactor.value, bodies))
