"""Fixtures that pytest finds by itself. It loads this in every run, so imports wait for use."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sselog.replaying.clients import Replay
    from sselog.replaying.new_log import NewLog
    from sselog.testing import Capture

_RECORD = "--sselog-record"
_HAS_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("sselog").addoption(
        _RECORD,
        action="store_true",
        help="where a log given to sselog_replay is missing, call the provider and record it",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.when == "call":  # A subtest reports before its test does.
        item.stash[_HAS_PASSED] = report.passed and item.stash.get(_HAS_PASSED, True)
    return report


@pytest.fixture
def sselog_replay(request: pytest.FixtureRequest) -> Iterator[Callable[..., "Replay"]]:
    """Call it like `sselog.replay`. The replay lasts until the test ends.

    With --sselog-record, a missing log is recorded, and kept if the test passes.
    """
    from sselog.errors import UnreadableLogError
    from sselog.replaying.clients import replay

    with ExitStack() as stack:

        def start(log: Any, **keywords: Any) -> "Replay":
            try:
                return stack.enter_context(replay(log, **keywords))
            except UnreadableLogError:
                if not _is_a_missing_file(log):
                    raise
            if not request.config.getoption(_RECORD):
                raise UnreadableLogError(f"no log at {log}. To record it, run pytest {_RECORD}")
            return _record(log, keywords, request.node, stack)

        yield start


def _is_a_missing_file(log: Any) -> bool:
    if not isinstance(log, str | os.PathLike):
        return False
    is_a_glob = any(character in os.fspath(log) for character in "*?")
    return not (is_a_glob or os.path.lexists(os.path.expanduser(log)))


def _record(log: Any, keywords: dict[str, Any], test: pytest.Item, stack: ExitStack) -> "Replay":
    from sselog.errors import SettingError
    from sselog.read.filters import Filters
    from sselog.replaying.clients import Replay
    from sselog.replaying.library import Library
    from sselog.replaying.new_log import NewLog

    if keywords.get("sid") or keywords.get("hash"):
        raise SettingError(f"cannot record {log} for a test that picks a sid or a hash from it")
    no_recordings = Library(None, Filters(), None, keywords.get("ignore", ()), goes_live=True)
    replay, new_log = Replay(no_recordings, keywords.get("allow", ())), NewLog(log)
    new_log.start()
    stack.callback(_keep_if_whole, new_log, replay, test)
    return stack.enter_context(replay)


def _keep_if_whole(new_log: "NewLog", replay: "Replay", test: pytest.Item) -> None:
    new_log.stop()
    if not test.stash.get(_HAS_PASSED, False):
        new_log.discard()
        return
    problems = new_log.problems() if replay.live_calls else ["the test made no call to a model"]
    if problems:
        new_log.discard()
        pytest.fail(f"{new_log.target} was not written: {problems[0]}", pytrace=False)
    new_log.publish()


@pytest.fixture
def sselog_capture() -> Iterator["Capture"]:
    """Capture what the test records, as `sselog.testing.capture` does."""
    from sselog.testing import capture

    with capture() as captured:
        yield captured
