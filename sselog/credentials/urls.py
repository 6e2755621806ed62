"""Credentials in a URL: a password, a token in the user's place, a signature, a webhook's path.

A query parameter under a secret's name is found as any other named value is.
"""

import re

from sselog.credentials.names import looks_generated
from sselog.credentials.rule import ANY_MASK, Cue, Reading, Rule, Span, end_of
from sselog.credentials.stand_ins import is_a_real_password

_LONGEST_URL = 4096
_REST_OF_THE_URL = re.compile(rf"""[^\s"'`<>]{{0,{_LONGEST_URL}}}+""")
# Another URL has a cue of its own. Reading on through it would read a list once for each member.
_NEXT_URL = re.compile(r"://|%(?:25)?3[aA]%(?:25)?2[fF]%(?:25)?2[fF]")
# A password that nobody has encoded can hold an @ or a #, so the last @ before the path ends it.
_PASSWORD = re.compile(rf"(?:{ANY_MASK}|[^:/]){{0,128}}+:([^/]{{1,2048}})@")
_TOKENS = (
    re.compile(r"([A-Za-z0-9_-]{20,}+)(?::|:x-oauth-basic)?@"),
    re.compile(r"hooks\.slack\.com/(?:services|workflows|triggers)/\w++/\w++/([\w/-]{16,}+)"),
    re.compile(r"[\w.]++/api/webhooks/\d++/([\w-]{16,}+)"),
    re.compile(r"api\.telegram\.org/(?:file/)?bot\d++:([\w-]{16,}+)"),
)
_SIGNATURE = re.compile(r"[?&;](?i:key|sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=~.-]{16,}+)")
# Where a URL that is still being written may have begun one of the above.
_MAY_BECOME_A_SECRET = re.compile(
    r"[^:/]{0,128}+:(?=[^/]*+\Z)|(?=[A-Za-z0-9_-]*+\Z)"
    r"|.*?(?:hooks\.slack\.com/|/webhooks/|/bot\d++:|[?&;](?i:key|sig|[\w-]*signature)=)"
)


def _read_url(before: str, after: str) -> Reading:
    url = after[: end_of(_REST_OF_THE_URL, after)]
    if next_url := _NEXT_URL.search(url):
        url = url[: next_url.start()]
    open_from = None
    if len(url) == len(after) and (beginning := _MAY_BECOME_A_SECRET.match(url)):
        open_from = beginning.end()
    elif len(url) == len(after):
        open_from = len(after)  # nothing has to wait yet
    return Reading("credential in a URL", _secrets_in(url), open_from)


def _secrets_in(url: str) -> list[Span]:
    tokens = [pattern.match(url) for pattern in _TOKENS]
    secrets = [
        token.span(1)
        for token in (*tokens, *_SIGNATURE.finditer(url))
        if token and looks_generated(token[1][:128])
    ]
    password = _PASSWORD.match(url)
    if password and is_a_real_password(password[1]):
        secrets.append(password.span(1))
    return secrets


_A_PLACE_FOR_A_SECRET = r"""hooks_slack|discord|api_telegram|[^\s"@?&]{0,2200}+[@?&]"""

RULES = (
    Rule(
        (Cue(r":\\*+/\\*+/", _A_PLACE_FOR_A_SECRET), Cue("%(?:25)?3a%(?:25)?2f%(?:25)?2f")),
        _read_url,
    ),
)
