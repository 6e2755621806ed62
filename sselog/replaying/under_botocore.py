"""Lets a divergence out of botocore, whose requests the stand-in for urllib3 answers."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.errors import DivergenceError
from sselog.taps.patch import Target


def targets(httpsession: Any) -> Iterator[Target]:
    yield httpsession.URLLib3Session, "send", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(session: Any, request: Any) -> Any:
        try:
            return original(session, request)
        except Exception as error:
            if isinstance(error.__context__, DivergenceError):  # wrapped, it would be retried
                raise error.__context__ from None
            raise

    return send
