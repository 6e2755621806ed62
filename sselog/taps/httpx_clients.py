"""Taps httpx2 and httpx clients, and so the SDKs that are built on them.

The patch sits just below `Client.send`, because the OpenAI SDK reads ordinary responses
differently once `send` itself is wrapped. A transport would see only compressed bytes, and a
response hook would miss failed connections.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from sselog.errors import SettingError
from sselog.interrupts import reraise_interrupt
from sselog.protocol.http import RawRequest
from sselog.recording.pipeline import Pipeline
from sselog.recording.tap import Tap
from sselog.taps.exchange import Exchange
from sselog.taps.httpx_response import watch
from sselog.taps.patch import LIBRARIES, Patch, http_libraries

_SDK_ATTRIBUTES = ("_client", "_api_client", "_httpx_client", "_async_httpx_client")

_everywhere: list[Pipeline] = []
_last_resort: list[Callable[[], Pipeline]] = []  # `sselog run` yields to the program's own taps
_by_client: weakref.WeakKeyDictionary[Any, list[Pipeline]] = weakref.WeakKeyDictionary()


def tap(pipeline: Pipeline, client: object) -> Tap:
    if client is None:
        libraries = http_libraries()
        if not libraries:
            pipeline.notices.once("tap", "nothing to tap: httpx2 and httpx are not installed")
        return _register(pipeline, [_everywhere], libraries)
    found = _http_clients_in(client, depth=3)
    if not found:
        raise SettingError(
            f"cannot tap a {type(client).__name__}: expected an OpenAI, Anthropic, httpx2 or "
            "httpx client. For other sources, pass the stream to rec.stream()."
        )
    made = _register(pipeline, [_by_client.setdefault(each, []) for each in found], _loaded())
    weakref.finalize(found[0], made.undo).atexit = False
    return made


def tap_unclaimed(choose: Callable[[], Pipeline], library: Any) -> None:
    """For good. `choose` is asked at each request that no other tap covers."""
    _patch([library])
    _last_resort.append(choose)


def _patch(libraries: Iterable[Any]) -> list[Patch]:
    return [
        Patch.apply(kind, _method_of(kind), wrap)
        for library in libraries
        for kind, wrap in ((library.Client, _wrap_sync), (library.AsyncClient, _wrap_async))
    ]


def _register(pipeline: Pipeline, lists: list[list[Pipeline]], libraries: Iterable[Any]) -> Tap:
    patches = _patch(libraries)
    for pipelines in lists:
        pipelines.append(pipeline)

    def remove() -> None:
        for pipelines in lists:
            pipelines.remove(pipeline)
        for patch in patches:
            patch.release()

    return Tap(pipeline.taps, remove)


def _method_of(kind: type) -> str:
    return "_send_handling_auth" if hasattr(kind, "_send_handling_auth") else "send"


def _loaded() -> list[Any]:
    return [sys.modules[name] for name in LIBRARIES if name in sys.modules]


def _http_clients_in(client: object, depth: int) -> list[Any]:
    if any(isinstance(client, each.Client | each.AsyncClient) for each in _loaded()):
        return [client]
    inner = [getattr(client, name, None) for name in _SDK_ATTRIBUTES] if depth else []
    return [found for each in inner if each for found in _http_clients_in(each, depth - 1)]


class _Send:
    """One request's exchanges: one for each recorder that taps its client."""

    def __init__(self, client: Any, request: Any) -> None:
        self._pipelines = dict.fromkeys(_pipelines_of(client))
        self._exchanges: list[Exchange] = []
        self._harmlessly(self._begin, request)

    def failed(self, error: BaseException) -> None:
        self._harmlessly(self._fail, error)

    def answered(self, response: Any, *, is_async: bool) -> None:
        self._harmlessly(self._answer, response, is_async)

    def _harmlessly(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            if self._pipelines:
                step(*arguments)
        except Exception as error:
            reraise_interrupt(error)
            next(iter(self._pipelines)).notices.fault(error)

    def _begin(self, request: Any) -> None:
        try:
            content = request.content
        except RuntimeError as error:  # a streamed upload, which only its sender may read
            reraise_interrupt(error)
            content = None
        sent = RawRequest(request.method, str(request.url), [*request.headers.items()], content)
        self._exchanges = [Exchange(pipeline, lambda: sent) for pipeline in self._pipelines]

    def _fail(self, error: BaseException) -> None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        for exchange in self._exchanges:
            exchange.fail(error, status if isinstance(status, int) else None)

    def _answer(self, response: Any, is_async: bool) -> None:
        status, headers = response.status_code, response.headers
        if wanting := [each for each in self._exchanges if each.response(status, headers)]:
            watch(response, wanting, is_async=is_async)


def _pipelines_of(client: Any) -> list[Pipeline]:
    own = _by_client.get(client, []) if isinstance(client, Hashable) else []
    return own + _everywhere or [choose() for choose in _last_resort]


def _wrap_sync(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        sending = _Send(client, request)
        try:
            response = original(client, request, *arguments, **keywords)
        except BaseException as error:
            sending.failed(error)
            raise
        sending.answered(response, is_async=False)
        return response

    return send


def _wrap_async(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        sending = _Send(client, request)
        try:
            response = await original(client, request, *arguments, **keywords)
        except BaseException as error:
            sending.failed(error)
            raise
        sending.answered(response, is_async=True)
        return response

    return send
