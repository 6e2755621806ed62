"""Stands in for the pools of urllib3, which botocore uses too."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import library_for
from sselog.replaying.playback import Playback
from sselog.replaying.wire import response_of, socket_error
from sselog.taps.patch import Target
from sselog.taps.urllib3_clients import describe


def targets(urllib3: Any) -> Iterator[Target]:
    yield urllib3.HTTPConnectionPool, "urlopen", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def urlopen(pool: Any, *arguments: Any, **keywords: Any) -> Any:
        sent = describe(pool, *arguments, **keywords)
        library = library_for(sent.url)
        if library is None:
            return original(pool, *arguments, **keywords)
        urllib3 = sys.modules["urllib3"]
        try:
            wire = response_of(Playback(library, Request(*sent), socket_error), sent.method)
        except OSError as error:
            raise urllib3.exceptions.ProtocolError("Connection aborted.", error) from None
        return urllib3.HTTPResponse(
            wire,
            wire.getheaders(),
            wire.status,
            preload_content=keywords.get("preload_content", True),
            decode_content=keywords.get("decode_content", True),
            original_response=wire,
        )

    return urlopen
