"""Taps httpx2 and httpx clients, and so the SDKs that are built on them.

The patch sits just below `Client.send`, because the OpenAI SDK reads ordinary responses
differently once `send` itself is wrapped. A transport would see only compressed bytes, and a
response hook would miss failed connections.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from sselog.errors import SettingError
from sselog.recorder import installed
from sselog.recording.core import Core
from sselog.recording.tap import Tap
from sselog.taps.httpx_exchange import Exchange
from sselog.taps.patch import LIBRARIES, Patch, http_libraries

_SDK_ATTRIBUTES = ("_client", "_api_client", "_httpx_client", "_async_httpx_client")

_everywhere: list[Core] = []
_last_resort: list[Core] = []  # `sselog run`, which yields to the program's own taps
_by_client: weakref.WeakKeyDictionary[Any, list[Core]] = weakref.WeakKeyDictionary()


def tap(core: Core, client: object) -> Tap:
    if client is None:
        libraries = http_libraries()
        if not libraries:
            core.ledger.notices.once("tap", "nothing to tap: httpx2 and httpx are not installed")
        return _register(core, [_everywhere], libraries)
    found = _http_clients_in(client, depth=3)
    if not found:
        raise SettingError(
            f"cannot tap a {type(client).__name__}: expected an OpenAI, Anthropic, httpx2 or "
            "httpx client. For other sources, pass the stream to rec.stream()."
        )
    made = _register(core, [_by_client.setdefault(each, []) for each in found], _loaded())
    weakref.finalize(found[0], made.undo).atexit = False
    return made


def tap_unclaimed(core: Core, library: Any) -> Tap:
    return _register(core, [_last_resort], [library])


def _register(core: Core, lists: list[list[Core]], libraries: Iterable[Any]) -> Tap:
    patches = [
        Patch.apply(kind, _method_of(kind), wrap)
        for library in libraries
        for kind, wrap in ((library.Client, _wrap_sync), (library.AsyncClient, _wrap_async))
    ]
    for cores in lists:
        cores.append(core)

    def remove() -> None:
        for cores in lists:
            cores.remove(core)
        for patch in patches:
            patch.release()

    return Tap(core.taps, remove)


def _method_of(kind: type) -> str:
    return "_send_handling_auth" if hasattr(kind, "_send_handling_auth") else "send"


def _loaded() -> list[Any]:
    return [sys.modules[name] for name in LIBRARIES if name in sys.modules]


def _http_clients_in(client: object, depth: int) -> list[Any]:
    if any(isinstance(client, each.Client | each.AsyncClient) for each in _loaded()):
        return [client]
    inner = [getattr(client, name, None) for name in _SDK_ATTRIBUTES] if depth else []
    return [found for each in inner if each for found in _http_clients_in(each, depth - 1)]


def _exchange(client: Any, request: Any) -> Exchange:
    try:
        own = _by_client.get(client, [])
    except TypeError:  # a subclass that cannot be hashed
        own = []
    return Exchange(
        dict.fromkeys(own + _everywhere or map(_preferring_installed, _last_resort)), request
    )


def _preferring_installed(core: Core) -> Core:
    """Two recorders on one file would each know only half of a session."""
    theirs = installed()
    return theirs._core if theirs and theirs.settings.path == core.settings.path else core


def _wrap_sync(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = _exchange(client, request)
        try:
            response = original(client, request, *arguments, **keywords)
        except BaseException as error:
            exchange.failed(error)
            raise
        exchange.answered(response, is_async=False)
        return response

    return send


def _wrap_async(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = _exchange(client, request)
        try:
            response = await original(client, request, *arguments, **keywords)
        except BaseException as error:
            exchange.failed(error)
            raise
        exchange.answered(response, is_async=True)
        return response

    return send
