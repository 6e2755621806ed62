"""One recording on its way to a client in this process."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from sselog.errors import DivergenceError
from sselog.protocol.http import Request
from sselog.replaying.library import Library
from sselog.replaying.recording import Recording

ErrorFor = Callable[[str, str], Exception]  # a library's own error, for a recorded name and message
_SDK_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}


def playback_for(library: Library, request: Request, error_for: ErrorFor) -> "Playback | None":
    """Return None if the request is to go live. Raise `DivergenceError` if it has no answer."""
    try:
        recording = library.take(request)
    except DivergenceError as error:
        if not library.could_hold(request):
            error.args = (_why_it_was_stopped(request),)
        raise _past_the_sdks(error) from None
    return Playback(library, recording, error_for) if recording else None


class Playback:
    """Gives out a recording's chunks, and then ends as the recording did."""

    def __init__(self, library: Library, recording: Recording, error_for: ErrorFor) -> None:
        self.recording = recording
        self._library, self._error_for = library, error_for
        self._began = time.monotonic()
        self._given = 0

    @property
    def delay(self) -> float:
        """The seconds until `take` is due."""
        chunks, speed = self.recording.chunks, self._library.speed
        at = chunks[self._given].at if self._given < len(chunks) else self.recording.duration
        return max(self._began + at / speed - time.monotonic(), 0) if speed else 0

    def take(self) -> bytes:
        """Return the next chunk. After the last, return b"" or raise the recorded error."""
        recording = self.recording
        if self._given < len(recording.chunks):
            self._given += 1
            return recording.chunks[self._given - 1].content
        if recording.was_abandoned:
            message = (
                f"the program read past the point where it left {recording.name}, and the log "
                "has no more of it. Record it again, and let it run to its end"
            )
            raise _past_the_sdks(self._library.diverge(message))
        if recording.failure:
            name, _, message = recording.failure.partition(": ")
            raise self._error_for(name, message)
        return b""

    def __iter__(self) -> Iterator[bytes]:
        while True:
            if delay := self.delay:
                time.sleep(delay)
            chunk = self.take()
            if not chunk:
                return
            yield chunk


@functools.cache
def mixed(ours: type, theirs: type) -> Any:
    """Return a subclass of a library's class, under that one's name, with our methods on top."""
    return type(theirs.__name__, (ours, theirs), {"__module__": ours.__module__})


def named_error(module: object, name: str, base: type, default: type) -> type[Exception]:
    kind = getattr(module, name, None)
    return kind if isinstance(kind, type) and issubclass(kind, base) else default


def _why_it_was_stopped(request: Request) -> str:
    """Explain a tool's or a login's request, which no recording of a model's call is near to."""
    host = urlsplit(request.url).netloc
    return (
        f"no recording for {request.method} {request.path}, so it was not sent to {host}. "
        f'To let requests reach that host, give replay allow=["{host}"]'
    )


def _past_the_sdks(error: DivergenceError) -> DivergenceError:
    """Make the error one of the SDKs' own too, since some of them retry any other."""
    theirs = (getattr(sys.modules.get(sdk), name, None) for sdk, name in _SDK_ERRORS.items())
    return _divergence_that_is_also(*filter(None, theirs))(*error.args)


@functools.cache
def _divergence_that_is_also(*theirs: type) -> type[DivergenceError]:
    members = {
        "__module__": DivergenceError.__module__,
        "__reduce__": lambda error: (DivergenceError, error.args),  # it may leave a worker process
    }
    bases = (DivergenceError, *theirs)
    return type("DivergenceError", bases, members) if theirs else DivergenceError
