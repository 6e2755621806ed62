"""Fixtures that pytest finds by itself. It loads this in every run, so imports wait for use."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sselog.replaying.clients import Replay
    from sselog.testing import Capture


@pytest.fixture
def sselog_replay() -> Iterator[Callable[..., "Replay"]]:
    """Call it like `sselog.replay`. The replay lasts until the test ends."""
    from sselog.replaying.clients import replay

    with ExitStack() as stack:

        def start(*arguments: Any, **keywords: Any) -> "Replay":
            return stack.enter_context(replay(*arguments, **keywords))

        yield start


@pytest.fixture
def sselog_capture() -> Iterator["Capture"]:
    """What the test records: see `sselog.testing.capture`."""
    from sselog.testing import capture

    with capture() as captured:
        yield captured
