"""A program that was written for a release keeps working: the public surface only grows."""

from pathlib import Path

import pytest

import sselog
from promises import surface

PINNED = surface.parse(Path(__file__).with_name("surface.txt").read_text(encoding="utf-8"))


def broken_promises():
    return surface.broken_promises(PINNED, surface.describe())


def test_nothing_that_was_released_has_gone_or_changed():
    broken = broken_promises()
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("flush", "complaints"),
    [
        (lambda self, timeout=None, force=False, *, sync=False: True, []),
        (lambda self, seconds=None: True, ["timeout is gone"]),
        (lambda self, timeout: True, ["timeout was default None and", "timeout is now required"]),
        (lambda self, timeout=1: True, ["timeout was default None and"]),
        (lambda self, *, timeout=None: True, ["timeout was position 0 and"]),
        (lambda self, force=False, timeout=None: True, ["timeout was position 0 and"]),
        (lambda self, timeout=None, *, force: True, ["force is now required"]),
    ],
    ids=["added", "renamed", "no default", "new default", "keyword only", "moved", "required"],
)
def test_the_check_tells_an_addition_from_a_break(flush, complaints):
    name = "sselog.Recorder.flush"
    pinned = {key: facts for key, facts in PINNED.items() if key.partition(" ")[0] == name}
    today = dict(surface.describe_callable(name, flush.__get__(object())))
    found = surface.broken_promises(pinned, today)
    assert len(found) == len(complaints)
    assert all(f"{name} {part}" in line for part, line in zip(complaints, found, strict=True))


def test_the_check_notices_a_removed_method_but_not_a_new_one(monkeypatch):
    monkeypatch.setattr(sselog.Session, "label", sselog.Session.tag, raising=False)
    monkeypatch.delattr(sselog.Session, "tag")
    assert {line.split()[0] for line in broken_promises()} == {"sselog.Session.tag"}
