"""Credentials that only a space ties to their name: in a curl command, a Dockerfile or a .netrc."""

import re

from sselog.credentials.names import Name, kind_of, looks_generated
from sselog.credentials.rule import NOTHING, Cue, Reading, Rule, reading_of
from sselog.credentials.stand_ins import is_a_real_password

_VALUE = r"""([^\s"'`]*+)"""
_LONGEST_COMMAND = 1024
# A command goes on in a line that is indented or has an option. The backslash reads as an escape.
_IN_THE_COMMAND = rf"(?:[^\n|;]|\n(?=[ \t-]|\Z)){{0,{_LONGEST_COMMAND}}}"
_CURL_USER = re.compile(
    rf"""{_IN_THE_COMMAND}?\s(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =])["']?"""
    rf"""[^\s:"'`]{{0,128}}+:{_VALUE}"""
)
_UNFINISHED_COMMAND = re.compile(rf"{_IN_THE_COMMAND}+\Z")
_STARTS_AN_INSTRUCTION = re.compile(r"""(?:\A|[\n\t"→|])[ +-]*+ENV\Z""")
_ENV_PAIR = re.compile(rf""" ++([\w.-]{{1,80}}+) ++["']?{_VALUE}""")
_NETRC_PASSWORD = re.compile(rf"\s++\S{{1,128}}+\s++password\s++{_VALUE}")
_NETRC_ENTRY = re.compile(r"(?:\bmachine\s++\S++|\bdefault)\s++login\Z")
_ENOUGH_TO_JUDGE = 128


def _read_curl(before: str, after: str) -> Reading:
    if user := _CURL_USER.match(after):
        return _reading("password in a curl command", user, 1)
    # The option may still come. Nothing has to wait for it, but the search must go on.
    return Reading("", open_from=len(after)) if _UNFINISHED_COMMAND.match(after) else NOTHING


def _read_dockerfile(before: str, after: str) -> Reading:
    pair = _ENV_PAIR.match(after)
    if not (pair and _STARTS_AN_INSTRUCTION.search(before)):
        return NOTHING
    name, value = pair[1], pair[2]
    kind = kind_of(name)
    if kind is None or value.startswith("/"):
        return NOTHING
    name_tells = kind in (Name.PASSWORD, Name.TOKEN)
    is_plausible = name_tells or looks_generated(value[:_ENOUGH_TO_JUDGE])
    return _reading(f"value of {name}", pair, 2, is_plausible=is_plausible)


def _read_netrc(before: str, after: str) -> Reading:
    password = _NETRC_PASSWORD.match(after)
    if not (password and _NETRC_ENTRY.search(before)):
        return NOTHING
    return _reading("password in a .netrc", password, 1)


def _reading(kind: str, match: re.Match[str], group: int, *, is_plausible: bool = True) -> Reading:
    value = match[group][:_ENOUGH_TO_JUDGE]
    is_secret = is_plausible and len(value) >= 4 and is_a_real_password(value)
    is_open = match.end() == len(match.string)
    return reading_of(kind, match.span(group), is_secret=is_secret, is_open=is_open)


RULES = (
    Rule((Cue("curl(?![a-z0-9_])", " "),), _read_curl),
    Rule((Cue("v(?<=env)(?![a-z0-9_])", " ++[a-z0-9_]++ "),), _read_dockerfile),
    Rule((Cue("gin(?<=login)(?![a-z0-9_])", r"[\s\\](?s:.{1,160}?)password"),), _read_netrc),
)
