"""Finds a secret by where it stands: beside its name, or where a program takes one.

Each search looks a bounded way from a name, and goes further only over what it then skips.
"""

import re
from collections.abc import Iterator

from sselog.credentials.names import (
    LONGEST_NAME,
    VARIANT,
    Name,
    is_secret,
    is_stand_in,
    kind_of,
)

Place = tuple[int, int]

_ENOUGH_TO_JUDGE = 256
_VALUE = re.compile(
    r"""(?:(?:[bfruNL@]|(?:String::from|Some|Secret\w{0,8}|new String)\()(?=["']))?+"""
    r"""(?:"(?:"")?((?:[^"\\\n]|\\.)++)|(?:'(?:'')?|`)([^'`\n]++)|(\{[^\s{}"']++\}(?=;))"""
    # A separator ends a bare value only where another name, or nothing, follows it.
    r"""|((?:<[a-z][\w ]{1,40}+>|\$?\{\{ [^\n{}]{1,80}+\}\}|\$\([^\n()]{1,160}+\))"""
    r"""(?![^\s"',;&\\])"""
    r"""|(?!=)(?:[^\s"',;&\\]|(?<![\s:=])[,;&](?![\s"',;&\\]|\Z|[\w.-][\w .-]{0,31}[=:]))++))"""
)
_BARE = 4
_NEXT_ARGUMENT = r"""(?:["'],\s{0,40}+(?=["'])|\r?\n {0,40}+- |(?:[ \t]|\\\r?\n){1,40}+)"""

_NAME_END = re.compile(
    r"(?:pass(?:word|wd|phrase|code|)|pwd|pw|psk|secret(?:string|)|token|key|credential"
    rf"|authorization|auth|cookie|signature|sig|sessionid|_pat)s?{VARIANT}(?![a-z_])"
)
_AFTER_A_NAME = re.compile(
    r"""(?P<sign>[ \t"'`\]*]{0,40}+(?::=|=>|[?+]?=(?!=)|%3d"""
    r"|:(?!:)(?:\*\*)?(?: {0,4}[a-z][\w\[\]| ]{0,24}?[ \t]=(?!=))?)"  # with a type annotation
    r"[ \t]{0,40}+(?:[|>][+-]?\r?\n {1,40}+)?)"
    r"""|(?P<sql> for '\S{1,64} = )"""
    r"""|(?P<field>["']?(?:</\w{1,9}>)?[\s,]{1,64}+(?:["']|parameter)?value["']? ?[:=] ?)"""
    r"|(?P<element></\w{1,9}>\s{0,64}+<(?:value|string)>)"
    r"""|(?P<tag>(?:["']| \w{1,20}="[^<>\n]{0,160}+)?>(?:<!\[cdata\[)?)"""
    r"""|(?P<call>\((?=["']))"""
    r"""|(?P<beside>["']?(?: {0,40}+\| {1,40}+| (?:is|was|to):? | ===? ))"""
    rf"""|(?P<argument>{_NEXT_ARGUMENT}|["'], ?(?=b["']))"""
)
_OWN_NAME = re.compile(r"[\w.-]*+")
_ELEMENT_TEXT = re.compile(r"\s{0,64}+([^<\n]{1,4096}?)\s{0,64}+(?:</|\]\]>)")
_OPEN_TAG = re.compile(r"""(?:<|\b(?:key|name)=["'])[\w:.-]++$""")
_CONNECTION_VALUE = re.compile(r"""([^\s;"'{=][^\n;"'=]{0,128}+);""")
_HEADER_VALUE = re.compile(r"""(?:(?:Bearer|Basic|Token) )?(?![bf]["'])([^\s"'][^\n"'\\]*+)""")
_SETS_THE_NEXT_WORD = re.compile(
    r"(?:\b(?:ENV|setenv|setx|SETX|set -\w{1,3}|"
    r"(?:config|configure)\W{1,4}set|CONFIG SET|define)[ \",]{1,4}\S++"
    r"|\b(?:login|machine)\s++\S++\s++password|requirepass|masterauth|(?:bind|root)pw)$"
)
_CODE = re.compile(
    r"(?:str|string|bytes|None|null|true|false)\W*|await|new|[\w.]+[(\[].*|\W{1,2}", re.IGNORECASE
)
_AFTER_A_PROMPT = re.compile(r"\)++(?:[\s.;:]|$)|, | [+%] ")  # the quote closed "Password: "
_WORDS = re.compile(r"[A-Za-z_.]{1,15}\W*")
# What follows an option in a manual, or in a sentence about it.
_NO_ARGUMENT = re.compile(
    r"[-<>|\[(].*|(?:[A-Z_]+|and|are|arguments?|as|can|flags?|for|from|if|in|instead|is|its|must|on"
    r"|options?|or|parameters?|string|switch|text|that|the|their|to|value|was|when|will|with)\W*"
)


def lower(text: str) -> str:
    return text.replace("İ", "i").lower()  # the one letter that would change the length


def beside_names(text: str, lowered: str) -> Iterator[Place]:
    """Yield the places of the secrets that stand beside their names."""
    at = 0
    while name := _NAME_END.search(lowered, at):
        at = name.end()
        link = _AFTER_A_NAME.match(lowered, at)
        if link and (place := _value_of(text, link)):
            at = place[1]
            yield place


def _value_of(text: str, link: re.Match[str]) -> Place | None:
    """Return the place of the value after a name, if it is a secret.

    `link` is the match of `_AFTER_A_NAME`: what stands between the name and its value.
    """
    before = text[max(0, link.start() - LONGEST_NAME) : link.start()]
    kind = kind_of(before)
    if kind is None:
        return None
    name = _OWN_NAME.match(before[::-1])[0][::-1]  # type: ignore[index]
    match = _match_value(text, link, before, name)
    if match is None:
        return None

    value, is_bare = match[match.lastindex or 0], match.lastindex == _BARE
    if is_bare and (_CODE.fullmatch(value) or _is_variable(value, name, kind, link[0])):
        return None
    if _AFTER_A_PROMPT.match(value) and _closes_a_string(text, link.end()):
        return None
    if not is_secret(kind, value, assigned=_is_assigned(value, text, link, name, kind)):
        return None
    whole = match.re.match(text, match.start()) or match  # The first match had a limit.
    return whole.span(whole.lastindex or 0)


def _match_value(text: str, link: re.Match[str], before: str, name: str) -> re.Match[str] | None:
    """Match as much of the value as it takes to judge it, in the syntax that the link shows."""
    at, form = link.end(), link.lastgroup
    if form == "tag" and not _OPEN_TAG.search(before):
        return None
    if form in ("element", "tag"):
        return _ELEMENT_TEXT.match(text, at)
    match = None
    if name.lower().endswith(("authorization", "cookie")) and ":" in link[0]:
        match = _HEADER_VALUE.match(text, at, at + _ENOUGH_TO_JUDGE)
    elif link[0] == "=" and before.endswith(f";{name}"):
        match = _CONNECTION_VALUE.match(text, at)
    return match or _VALUE.match(text, at, at + _ENOUGH_TO_JUDGE)


def _is_assigned(value: str, text: str, link: re.Match[str], name: str, kind: Name) -> bool:
    """Return whether the text gives the name this value, and does not just have them together."""
    start, end = link.span()
    if link.lastgroup == "call":
        return name.rpartition(".")[2].startswith(("set", "with"))
    if link.lastgroup == "argument":
        is_sql = kind is Name.PASSWORD and link[0] == " " and text[end] == "'"
        is_set = _SETS_THE_NEXT_WORD.search(text, max(0, start - 96), start) is not None
        takes_a_value = _is_an_option_with_a_value(name, link[0]) or is_sql or is_set
        return takes_a_value and not _NO_ARGUMENT.fullmatch(value)
    is_a_test_result = name == "PASS" and ":" in link[0]
    return link.lastgroup != "beside" and not is_a_test_result


def _is_an_option_with_a_value(name: str, gap: str) -> bool:
    is_a_switch = name.startswith(("--no-", "--ask-", "--with-"))
    is_in_a_manual = gap.startswith("  ")
    return name.startswith("-") and len(name) > 3 and not (is_a_switch or is_in_a_manual)


def _closes_a_string(text: str, at: int) -> bool:
    line = text[max(0, at - _ENOUGH_TO_JUDGE) : at].rpartition("\n")[2]
    return text[at] in "\"'`" and line.count(text[at]) % 2 == 1


def _is_variable(value: str, name: str, kind: Name, link: str) -> bool:
    """Return whether a bare value is code, as in `token = other`, or prose. TOKEN=word is not."""
    is_spaced = link.endswith((" ", "\t")) and link.rstrip().endswith((":", "=", "*", ">"))
    if kind is not Name.PASSWORD and is_spaced and _WORDS.fullmatch(value):
        return True
    return value.rstrip(")").rpartition(".")[2].strip("_") == name.rpartition(".")[2].strip("_")


_ARGUMENT = r"""["']?[^\s"'-][^\s"']*+"""
_START = r"""(?<![^\s"'])"""


def _option(letters: str) -> str:
    return rf"{_START}-[{letters}]{_NEXT_ARGUMENT}?"


def _after_user(options: str, mark: str) -> str:
    return rf"""{_START}(?:{options})(?:=|{_NEXT_ARGUMENT})?["']?[^\s"'{mark}]*+{mark}"""


# By what a command has in it: what comes just before the password.
_COMMANDS = {
    name: re.compile(lead)
    for names, lead in {
        "mysql mariadb 7z": rf"{_START}-p(?=\S)(?![\"'][,\]])",
        "sshpass": rf"(?<=sshpass){_NEXT_ARGUMENT}[\"']?{_option('p')}",
        "login mongo twine": _option("p"),
        "sqlcmd bcp zip unzip mosquitto_": _option("P"),
        "redis-cli": _option("a"),
        "convertto-securestring": r"(?<=tring) (?:-String )?(?=[\"'])",
        "ldap": _option("w"),
        "curl": _after_user("-[a-zA-Z]{0,4}[uU]|--user|--proxy-user", ":")
        + r"""(?![\s"'])|-u ["']?(?=[\w-]{16,256}+:[\s"'])""",  # a key in the user's place
        "smbclient": _after_user("-U|--user", "%"),
        "sqlplus jdbc:oracle": r"(?<=[ :])\w++/(?=[^\s/@]++@)",
        "htpasswd": rf" -[a-zA-Z]{{0,3}}b[a-zA-Z]{{0,3}}(?: {_ARGUMENT}){{1,2}} "
        r"(?=\S++\s*(?:$|[;&|]))",
        "identified": r"(?:(?<=IDENTIFIED)(?: WITH \w++)? BY |(?<=identified) by (?='|\w++;))",
    }.items()
    for name in names.split()
}
_COMMAND_NAME = re.compile("|".join(_COMMANDS))
_OPTION_OR_PORTS = re.compile(r"-|[\d.]++(?::\d++){1,2}$")
_INSIDE_A_WORD = re.compile(r"(?<=[^\W_])|(?<=[/_.])login")
_COMMAND_END = re.compile(r"\n(?<!\\\n)(?<!\\\r\n)| &&| \||; ")
_LONGEST_COMMAND = 400


def in_commands(text: str, lowered: str) -> Iterator[Place]:
    """Yield the places of the passwords in known commands, such as `mysql -p`."""
    searched_to: dict[str, int] = {}  # a repeated name does not read the same words again
    for name in _COMMAND_NAME.finditer(lowered):
        start, at = name.span()
        is_inside_a_word = _INSIDE_A_WORD.match(lowered, start) or (
            len(name[0]) < 4 and lowered[at : at + 1] not in " \"'a"
        )
        if is_inside_a_word:
            continue
        ending = _COMMAND_END.search(text, at, at + _LONGEST_COMMAND)
        end = ending.start() if ending else at + _LONGEST_COMMAND
        at = max(at, searched_to.get(name[0], 0))
        lead = _COMMANDS[name[0]].search(text, at, end + 1)
        value = lead and _VALUE.match(text, lead.end())
        searched_to[name[0]] = value.end() if value else max(at, end - _LONGEST_COMMAND // 2)
        if value is None:
            continue
        group = value.lastindex or 0
        if not (is_stand_in(value[group]) or _OPTION_OR_PORTS.match(value[group])):
            yield value.span(group)
