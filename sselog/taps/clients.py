"""Turns taps on and off, for one client or for all."""

import sys
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sselog.errors import SettingError
from sselog.recording import inherited
from sselog.recording.pipeline import Pipeline
from sselog.recording.tap import Tap
from sselog.taps import (
    aiohttp_clients,
    botocore_clients,
    httpx_clients,
    registry,
    requests_clients,
    stdlib_clients,
    urllib3_clients,
)
from sselog.taps.patch import Patches

_ADAPTERS: dict[str, Any] = {
    "httpx2": httpx_clients,
    "httpx": httpx_clients,
    "aiohttp": aiohttp_clients,
    "requests": requests_clients,
    "botocore.httpsession": botocore_clients,
    "urllib3": urllib3_clients,
    "http.client": stdlib_clients,
}
_SDK_ATTRIBUTES = (
    "_client",
    "_api_client",
    "_httpx_client",
    "_async_httpx_client",
    "_endpoint",
    "http_session",
)


def tap(pipeline: Pipeline, client: object) -> Tap:
    if client is None:
        return _register(pipeline, [registry.everywhere])
    found = _clients_in(client, depth=3)
    if not found:
        raise SettingError(
            f"cannot tap a {type(client).__name__}: expected an OpenAI, Anthropic, google-genai, "
            "boto3, httpx2 or httpx client, or an aiohttp or requests session. For other sources, "
            "pass the stream to rec.stream()."
        )
    made = _register(pipeline, [registry.taps_on(each) for each in found])
    weakref.finalize(found[0], made.undo).atexit = False
    return made


def tap_unclaimed(choose: Callable[[], Pipeline]) -> None:
    """Record, for good, each request that no other tap covers, where `choose` says."""
    registry.last_resort.append(choose)
    _patch(choose())


def _patch(pipeline: Pipeline) -> Patches:
    patches = Patches(
        lambda library: _ADAPTERS[library.__name__].targets(library),
        lambda fault: pipeline.notices.once(fault, f"{fault}; its calls are not recorded"),
    )
    patches.add((ThreadPoolExecutor, "submit", inherited.passing_on))
    return patches


def _register(pipeline: Pipeline, lists: list[list[Pipeline]]) -> Tap:
    patches = _patch(pipeline)
    for pipelines in lists:
        pipelines.append(pipeline)

    def remove() -> None:
        for pipelines in lists:
            pipelines.remove(pipeline)
        patches.release()

    return Tap(pipeline.taps, remove)


def _clients_in(client: object, depth: int) -> list[Any]:
    for name, adapter in _ADAPTERS.items():
        kinds = (getattr(sys.modules.get(name), kind, ()) for kind in adapter.CLIENTS)
        if isinstance(client, tuple(kinds)):
            return [client]
    inner = [getattr(client, name, None) for name in _SDK_ATTRIBUTES] if depth else []
    found = [found for each in inner if each for found in _clients_in(each, depth - 1)]
    return [*found, client] if registry.makes_sessions(client) else found
