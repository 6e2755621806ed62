"""Credentials that only a space ties to their name: in a curl command, a Dockerfile or a .netrc."""

import re

from sselog.credentials.names import Name, kind_of, looks_generated
from sselog.credentials.rule import ANY_MASK, NOTHING, Cue, Reading, Rule, Span, end_of, reading_of
from sselog.credentials.stand_ins import is_a_real_password

_VALUE = r"""([^\s"'`]*+)"""
_GOES_ON_AS_JSON = r"""[,\]}]|:[^\s"',\[\]{}]{0,32}+[,\[\]{}]"""  # so the quote ended a string
_OPENING_QUOTE = rf"""(?:'|"(?!{_GOES_ON_AS_JSON}))?"""

_CURL_PASSWORD = "password in a curl command"
_LONGEST_COMMAND = 1024
# Another curl has a cue of its own. Reading on through it would read a text once for each.
_NEXT_COMMAND = r"&&|(?i:curl )"
# A command goes on in a line that is indented or has an option. The backslash reads as an escape.
_NEXT_LINE = r"\n(?=[ \t-]|\Z)"
_SEMICOLON_IN_A_HEADER = r";(?= ?[\w-]{0,32}+(?:=|\Z))"
_REST_OF_THE_COMMAND = re.compile(
    rf"(?:(?!{_NEXT_COMMAND})[^\n|;]|{_NEXT_LINE}|{_SEMICOLON_IN_A_HEADER}){{0,{_LONGEST_COMMAND}}}+"
)
_FOR_ANOTHER_PROGRAM = r"\+%|\d++:\d++(?!\S)"  # date's format, or the ids of a user and a group
_CURL_USER = re.compile(
    rf"\s(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =]){_OPENING_QUOTE}"
    rf"""(?! ?(?:{_FOR_ANOTHER_PROGRAM}))(?:{ANY_MASK}|[^\s:"'`]){{0,128}}+:{_VALUE}"""
)

_STARTS_AN_INSTRUCTION = re.compile(r"""(?:\A|[\n\t"→|])[ +-]*+ENV\Z""")
_ENV_PAIR = re.compile(rf" ++([\w.-]{{1,80}}+) ++{_OPENING_QUOTE}{_VALUE}")

_NETRC_PASSWORD = re.compile(rf"\s++(?!(?:and|or|with)\s)\S{{1,128}}+\s++password\s++{_VALUE}")
_LONG_HOST = r"\A\w{0,7}\s?[\w.-]{40,}+"  # it leaves no room for the word before it
_NETRC_ENTRY = re.compile(
    rf"""(?:\bmachine\s++\S++|{_LONG_HOST}|(?:\A|[\n\t"'→|]) *+default)\s++login\Z"""
)
_ENOUGH_TO_JUDGE = 128


def _read_curl(before: str, after: str) -> Reading:
    end = end_of(_REST_OF_THE_COMMAND, after)
    # An option may still come. Nothing has to wait for it, but the search must go on.
    open_from = end if end == len(after) else None
    secrets: list[Span] = []
    for user in _CURL_USER.finditer(after):
        if user.start() >= end:
            break
        password = _reading(_CURL_PASSWORD, user, 1)
        secrets += password.secrets
        if password.open_from is not None:
            open_from = password.open_from
    return Reading(_CURL_PASSWORD, secrets, open_from)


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
