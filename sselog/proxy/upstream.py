"""The way out: the system's certificates and proxy variables, and a client that adds nothing."""

import inspect
import os
import ssl
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from sselog.errors import SettingError

CONNECT_SECONDS = 30
MAX_HEADER = 2**16

# The agents read these, so a user behind an inspecting firewall has set one.
_EXTRA_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")

# The drain unpacks bodies only with the modules that are loaded.
for _name in ("brotli", "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"):
    with suppress(ImportError):
        import_module(_name)


class Upstreams:
    """Reads the environment when it is made. Its sessions share one pool of connections."""

    def __init__(self, urls: Iterable[str]) -> None:
        self._proxies = {_origin(url): _proxy_for(url) for url in urls}
        hops = [*self._proxies, *filter(None, self._proxies.values())]
        self._trust = _trust() if any(hop.lower().startswith("https") for hop in hops) else True
        self._connector: aiohttp.TCPConnector | None = None

    def session(self, url: str, **options: Any) -> aiohttp.ClientSession:
        if self._connector is None:
            self._connector = aiohttp.TCPConnector(limit=0, ssl=self._trust)
        # Not `trust_env`, which would also add the passwords of ~/.netrc.
        session = aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            proxy=self._proxies[_origin(url)],
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
            **options,
        )
        # Below any tap in this process, which would record each call a second time.
        vars(session)["_request"] = inspect.unwrap(aiohttp.ClientSession._request).__get__(session)
        session._retry_connection = False  # whether to try again is for the client to say
        return session

    async def close(self) -> None:
        if self._connector is not None:
            await self._connector.close()


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise SettingError(
            f"cannot reach {parts.hostname} through a {proxy.partition(':')[0]} proxy: "
            f"set {parts.scheme.upper()}_PROXY to an HTTP proxy, or add the host to NO_PROXY"
        )
    return proxy


def _trust() -> ssl.SSLContext | bool:
    paths = {path for name in _EXTRA_CERTIFICATES if (path := os.environ.get(name))}
    if sys.platform == "darwin":  # where OpenSSL does not see the system's certificates
        context: ssl.SSLContext = import_module("truststore").SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    elif paths:
        context = ssl.create_default_context()
    else:
        return True  # aiohttp has loaded the system's already, which is slow
    for path in paths:
        with suppress(OSError):  # as in Node; a certificate that was needed fails by name later
            context.load_verify_locations(path)
    return context
