"""The way out: the system's certificates and proxy variables, and a client that adds nothing."""

import inspect
import os
import ssl
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, urlsplit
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
        self._needs_tls = any(hop.lower().startswith("https") for hop in hops)
        self._authorities = {path for name in _EXTRA_CERTIFICATES if (path := os.environ.get(name))}
        self._connector: aiohttp.TCPConnector | None = None

    def session(self, url: str, **options: Any) -> aiohttp.ClientSession:
        if self._connector is None:
            # Loading the system's certificates is slow, so it does not hold up the start.
            trust = _trust(self._authorities) if self._needs_tls else True
            self._connector = aiohttp.TCPConnector(limit=0, ssl=trust)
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
    if not proxy or proxy_bypass(parts.netloc) or _is_exempt(parts, proxies.get("no", "")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise SettingError(
            f"cannot reach {parts.hostname} through a {proxy.partition(':')[0]} proxy: "
            f"set {parts.scheme.upper()}_PROXY to an HTTP proxy, or add the host to NO_PROXY"
        )
    return proxy


def _is_exempt(url: SplitResult, no_proxy: str) -> bool:
    """Return whether `NO_PROXY` covers a URL, read with spaces and ranges as the agents do."""
    host = url.hostname or ""
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.lstrip("*.")
        if entry == "*" or f".{host}".endswith(f".{name}") or f".{url.netloc}".endswith(f".{name}"):
            return True
        with suppress(ValueError):  # one of the two is a name
            if ip_address(host) in ip_network(entry.strip("[]"), strict=False):
                return True
    return False


def _trust(paths: Iterable[str]) -> ssl.SSLContext:
    if sys.platform == "darwin":  # where OpenSSL does not see the system's certificates
        context: ssl.SSLContext = import_module("truststore").SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.create_default_context()
    # Since 3.13 Python refuses an authority whose certificate lacks some optional fields. Many
    # companies' firewalls have such a one, and the agents accept it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for path in paths:
        with suppress(OSError):  # as in Node; a certificate that was needed fails by name later
            context.load_verify_locations(path)
    return context
