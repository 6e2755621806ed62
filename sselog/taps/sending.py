"""What the adapters share: one request and its response's body, for every recorder that taps it."""

import io
import weakref
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from sselog.interrupts import reraise_interrupt
from sselog.protocol.http import RawRequest
from sselog.protocol.summary import Ending
from sselog.taps import registry
from sselog.taps.exchange import Exchange

_innermost: ContextVar["Sending | None"] = ContextVar("sselog_sending", default=None)
_LARGEST_COPIED = 32 * 2**20


def content_of(body: object) -> bytes | None:
    """Return a body's bytes, or None for a file, a generator or a huge buffer.

    Only its sender may read a file or a generator.
    """
    if body is None or isinstance(body, bytes):
        return body or b""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, io.BytesIO) and not body.closed and body.tell() == 0:
        return body.getvalue()  # shared, not copied
    if isinstance(body, bytearray | memoryview) and memoryview(body).nbytes <= _LARGEST_COPIED:
        return bytes(body)
    return None


def text_of(header: object) -> str:
    return header.decode("latin-1") if isinstance(header, bytes) else str(header)


def url_at(scheme: str, host: str, port: int | None, target: str) -> str:
    """Return the URL of a request on a connection. One that goes to a proxy is whole already."""
    if target.startswith(("http://", "https://")):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    is_usual = port is None or (scheme, port) in (("http", 80), ("https", 443))
    return f"{scheme}://{host}{target}" if is_usual else f"{scheme}://{host}:{port}{target}"


class UnwatchableError(Exception):
    """A response's body cannot be followed. The message is for the user."""


class Sending:
    """One request, from when a library sends it until it has followed any redirects.

    It is a context manager, and lets no fault of its own get out. An exception that leaves the
    block has come in the place of the response.
    """

    def __init__(self, client: object, request: Any = None) -> None:
        self.request = request  # the library's own, as it is now on its way
        self._client = client
        self._claimed = registry.pipelines_of(client)
        self._pipelines = self._claimed or [choose() for choose in registry.last_resort]
        self._exchanges: list[Exchange] = []

    @staticmethod
    def current() -> "Sending | None":
        sending = _innermost.get()
        return sending if sending and sending._client is not None else None

    @property
    def is_watched(self) -> bool:
        return bool(self._exchanges)

    def __enter__(self) -> Self:
        self._outer, self._token = self.current(), _innermost.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._client = self.request = self._outer = None  # a task's context can outlive this
        try:
            _innermost.reset(self._token)
        except ValueError as fault:  # a coroutine that is collected in another context
            reraise_interrupt(fault)
        if error is not None and self._exchanges:
            self._harmlessly(self._fail, error)

    def begin(self, describe: Callable[[Any], RawRequest]) -> None:
        if self._pipelines:
            self._harmlessly(self._begin, describe)

    def answered(self, response: Any, watch: Callable[[Any, "Body"], None]) -> None:
        """Take the response, and call `watch` if its body is wanted. Only the first one counts."""
        if self._exchanges:
            self._harmlessly(self._answer, response, watch)

    def _harmlessly(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except UnwatchableError as error:
            reraise_interrupt(error)
            self._pipelines[0].notices.once(str(error), str(error))
        except Exception as error:
            reraise_interrupt(error)
            self._pipelines[0].notices.fault(error)

    def _begin(self, describe: Callable[[Any], RawRequest]) -> None:
        sent, pipelines, outer = describe(self.request), self._pipelines, self._outer
        if outer and outer._pipelines and self._carries(outer):
            pipelines = [each for each in self._claimed if each not in outer._pipelines]
        self._exchanges = [Exchange(each, lambda: sent) for each in dict.fromkeys(pipelines)]

    def _carries(self, outer: "Sending") -> bool:
        """Return whether this library is only the other's transport, as aiohttp for httpx."""
        if outer.request is None or type(outer.request) is type(self.request):
            return False
        return _address(outer.request) == _address(self.request)

    def _fail(self, error: BaseException) -> None:
        status, headers = _answer_behind(error)
        for exchange in self._take():
            if status and status >= 300 and isinstance(headers, Mapping):
                exchange.response(status, headers)
            exchange.fail(_without_url(error), status)

    def _answer(self, response: Any, watch: Callable[[Any, "Body"], None]) -> None:
        status = _status_of(response)
        wanting = [each for each in self._take() if each.response(status, response.headers)]
        if wanting:
            watch(response, Body(wanting))

    def _take(self) -> list[Exchange]:
        exchanges, self._exchanges = self._exchanges, []
        return exchanges


def _status_of(response: object) -> Any:
    return getattr(response, "status_code", None) or getattr(response, "status", None)


def _answer_behind(error: BaseException) -> tuple[int | None, object]:
    """Return the status and the headers that an error was raised for, if it has any.

    An error with a cause has none of its own, since aiohttp makes up a 400 for a garbled head.
    """
    answer = getattr(error, "response", None if error.__cause__ else error)
    status = _status_of(answer)
    return status if status and isinstance(status, int) else None, getattr(answer, "headers", None)


def _without_url(error: BaseException) -> BaseException:
    """Return the error without urllib3's quote of the path and query, which may hold a key."""
    if type(error).__name__ == "MaxRetryError":
        return getattr(error, "reason", None) or ConnectionError()
    retries: Any = error.args[0] if error.args else None  # requests wraps it
    return type(error)(retries.reason) if type(retries).__name__ == "MaxRetryError" else error


def _address(request: Any) -> tuple[str | None, str]:
    parts = urlsplit(str(request.url))
    return parts.hostname, unquote(parts.path) or "/"


class Body:
    """Takes a response's bytes as its owner reads them. The first ending counts."""

    def __init__(self, exchanges: list[Exchange]) -> None:
        self._exchanges = exchanges
        self._is_undecoded = False
        self._finalizers: list[weakref.finalize[Any, Any]] = []

    def leave_with(self, holder: object) -> None:
        """End the body as left when `holder` is collected.

        A `__del__` would run after every stream, and swallow a signal's exception.
        """
        self._finalizers.append(weakref.finalize(holder, self.finish, "left"))
        self._finalizers[-1].atexit = False

    def comes_undecoded(self) -> None:
        if not self._is_undecoded:  # told again, an exchange would start to unpack anew
            self._is_undecoded = True
            for exchange in self._exchanges:
                exchange.comes_undecoded()

    def feed(self, chunk: bytes) -> None:
        for exchange in self._exchanges:
            exchange.data(chunk)

    def was_read(self, content: bytes) -> None:
        self.feed(content)
        self.finish("eof")

    def finish(self, ending: Ending) -> None:
        for exchange in self._exchanges:
            exchange.end(ending)
        self._let_go()

    def fail(self, error: BaseException) -> None:
        for exchange in self._exchanges:
            exchange.fail(error)
        self._let_go()

    def _let_go(self) -> None:
        finalizers, self._finalizers, self._exchanges = self._finalizers, [], []
        for finalizer in finalizers:
            finalizer.detach()
