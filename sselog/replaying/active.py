"""The replays that are entered now. The innermost one answers."""

from typing import NamedTuple
from urllib.parse import urlsplit

from sselog.protocol.http import RawRequest, Request
from sselog.replaying.library import Library
from sselog.replaying.playback import ErrorFor, Playback


class Entered(NamedTuple):
    library: Library
    allow: set[str]


entered: list[Entered] = []


def library_for(url: str) -> Library | None:
    """None if this URL may be reached."""
    for library, allow in entered[-1:]:
        parts = urlsplit(url)
        if not {parts.hostname, parts.netloc.rpartition("@")[2]} & allow:
            return library
    return None


def playback_if_recordable(sent: RawRequest, error_for: ErrorFor) -> Playback | None:
    """None for traffic that a tap would have left alone, such as a tool's or a token's."""
    if (library := library_for(sent.url)) and library.could_hold(request := Request(*sent)):
        return Playback(library, request, error_for)
    return None
