"""Stands in for the pools of urllib3, which botocore uses too."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import going_live, library_for
from sselog.replaying.playback import Playback, playback_for
from sselog.replaying.wire import response_of, socket_error
from sselog.taps.patch import Target
from sselog.taps.urllib3_clients import describe, wrap_urlopen


def targets(urllib3: Any) -> Iterator[Target]:
    yield urllib3.HTTPConnectionPool, "urlopen", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def urlopen(pool: Any, *arguments: Any, **keywords: Any) -> Any:
        sent = describe(pool, *arguments, **keywords)
        library = library_for(sent.url)
        if library is None:
            return original(pool, *arguments, **keywords)
        playback = playback_for(library, Request(*sent), socket_error)
        if playback is None:
            with going_live():
                return original(pool, *arguments, **keywords)
        # A tap's own patch may lie below this one, where it would miss the call.
        answer = wrap_urlopen(functools.partial(_answer, playback, sent.method))
        return answer(pool, *arguments, **keywords)

    return urlopen


def _answer(playback: Playback, http_method: str, /, *arguments: Any, **keywords: Any) -> Any:
    urllib3 = sys.modules["urllib3"]
    try:
        wire = response_of(playback, http_method)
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
