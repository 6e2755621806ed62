"""Which requests the proxy takes, and where each of them goes. No I/O."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

from sselog.errors import SettingError

MAX_BODY = 64 * 2**20  # of a request, or of a message on a WebSocket

_NAMED = re.compile(r"([A-Za-z0-9][A-Za-z0-9_.-]*)=(.*)", re.DOTALL)
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?")
_LEADS_UP = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")
_HOP_BY_HOP = frozenset({
    "connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection",
    "te", "trailer", "transfer-encoding", "upgrade",
})  # fmt: skip

Headers = list[tuple[str, str]]


class RefusedError(Exception):
    """The proxy answers this request itself, with a status and the reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def parse_upstreams(options: Iterable[str]) -> dict[str, str]:
    """The routes for some `[PROVIDER=]URL`. A provider's name is its path prefix."""
    routes: dict[str, str] = {}
    for option in options:
        named = _NAMED.fullmatch(option)
        prefix, url = (f"/{named[1]}", named[2]) if named else ("", option)
        if prefix in routes:
            which = f"are named {prefix[1:]}" if prefix else "have no name; write PROVIDER=URL"
            raise SettingError(f"two upstreams {which}")
        routes[prefix] = base_url(url)
    return routes


def base_url(url: str) -> str:
    """Checks an upstream's URL. No error quotes it, since it may hold a key."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[^!-~]|\\", url):
        raise SettingError("an upstream must be a URL such as https://api.openai.com, in ASCII")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise SettingError(
            "an upstream's URL cannot have a password, a query or a fragment: "
            "the proxy adds nothing to a request, so the client must send them"
        )
    return url.rstrip("/")


def upstream_url(routes: Mapping[str, str], target: str) -> str:
    """The longest prefix of the request's path that has a route is replaced by that route."""
    path = target.partition("?")[0]
    if not path.startswith("/") or "#" in target:
        raise RefusedError(400, "it takes only a path: use it as a base URL, not as HTTP_PROXY")
    if _LEADS_UP.search(unquote(path)):
        raise RefusedError(400, "a path with '..' could lead out of the upstream's URL")
    fitting = [prefix for prefix in routes if f"{path}/".startswith(f"{prefix}/")]
    if not fitting:
        raise RefusedError(404, f"a path must start with one of: {', '.join(routes)}")
    prefix = max(fitting, key=len)
    return routes[prefix] + target[len(prefix) :]


def refuse_web_pages(headers: Mapping[str, str]) -> None:
    """A page can send requests to loopback, and can have its own name resolve there."""
    host = headers.get("host", "").lower()
    if not _LOOPBACK.fullmatch(host):
        raise RefusedError(403, "the Host header must be 127.0.0.1 or localhost")
    own = f"http://{host}"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign or headers.get("origin", own).lower() != own:
        raise RefusedError(403, "it takes no requests from web pages")


def end_to_end(headers: Iterable[tuple[str, str]], *others: str) -> Headers:
    """Without the headers that describe one connection, and without `others`."""
    spellings: dict[str, str] = {}  # aiohttp drops a header that comes again in another case
    pairs = [(spellings.setdefault(name.lower(), str(name)), value) for name, value in headers]
    listed = ",".join(value for name, value in pairs if name.lower() == "connection")
    dropped = _HOP_BY_HOP.union(others, map(str.strip, listed.lower().split(",")))
    return [(name, value) for name, value in pairs if name.lower() not in dropped]
