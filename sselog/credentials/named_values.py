"""A literal value under a secret's name, in an env file, JSON, YAML, XML, a header or code.

Most of what follows such a name in source code is more code. So how much a value has to look like a
secret depends on its name, and on how it is written.
"""

import re
from enum import Enum, auto

from sselog.credentials.names import VARIANT, Name, is_secret_key, kind_of, looks_generated
from sselog.credentials.rule import NOTHING, Cue, Reading, Rule, end_of, reading_of
from sselog.credentials.stand_ins import stands_in_for_a_secret


class Written(Enum):
    AS_A_SETTING = auto()  # NAME=value, --name=value, ;Name=value or ?name=value
    IN_QUOTES = auto()
    AS_A_LINE = auto()  # name: value, with nothing else on its line
    AMONG_OTHER_WORDS = auto()


_NAME = re.compile(r"[\w.-]*+", re.ASCII)
_LINK = re.compile(
    r"""["'`\]*]{0,3}+[ \t]{0,32}+"""
    r"(?::=|=>|=(?!=)|:(?!:)(?:\*\*)?(?: [\w\[\]| ]{1,24}? =(?!=))?)"  # perhaps with a type
    r"[ \t]{0,32}+(?:[|>][+-]?\r?\n {1,32}+)?"  # perhaps as a YAML block
    r"""|["']?[\s,]{1,48}+["']?[Vv]alue["']? ?: ?"""  # {"name": ..., "value": ...}
)
# A quote that ends a string of JSON or code is followed by one of these, so it opens nothing.
_OPENING_QUOTE = re.compile(r"""[bru]?(["'`])(?![\s,:;.)}\]]|\+(?![\w+/]{16}))""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|key|api-?key)[ +]")
# A double quote counts only before a letter or digit, so that no value leaves its JSON string.
_IN_QUOTES = {
    quote: re.compile(rf"""(?:[^"{quote}\r\n]|["{quote}](?=[A-Za-z0-9]))*+""") for quote in "\"'`"
}
_WORD = re.compile(r"""[^\s"'`]*+""")
_REST_OF_THE_HEADER = re.compile(r"""[^"'`\r\n]*+""")
_END_OF_A_BARE_VALUE = re.compile(r"[,;&][\w.%-]{1,40}[=:]|</|[,;&.)}\]\\]++\Z")
_ENOUGH_TO_JUDGE = 200


def _read_named_value(before: str, after: str) -> Reading:
    name = before[len(before) - end_of(_NAME, before[::-1]) :]
    lead = before.removesuffix(name)
    if lead.endswith("<") and after.startswith(">"):
        return _read_xml_element(name, after)
    kind, link = kind_of(name), _LINK.match(after)
    if kind is None or link is None:
        return NOTHING
    quote = _OPENING_QUOTE.match(after, link.end())
    start = quote.end() if quote else link.end()
    if not quote and link[0].rstrip().endswith(":") and '"' in link[0]:
        return NOTHING  # in JSON that is a number or a structure, which a mask would break
    scheme = _SCHEME.match(after, start)
    start = scheme.end() if scheme else start

    if quote:
        end = reach = end_of(_IN_QUOTES[quote[1]], after, start)
        reach += 1  # whether a quote ends it depends on the next character
    elif _is_cookie(name):
        end = reach = end_of(_REST_OF_THE_HEADER, after, start)
    else:
        reach = end_of(_WORD, after, start)
        ending = _END_OF_A_BARE_VALUE.search(after, start, reach)
        end, reach = ending.span() if ending else (reach, reach)

    written = _how_written(lead, name, link[0], bool(quote), after[end : end + 1])
    value = after[start : min(end, start + _ENOUGH_TO_JUDGE)]
    is_secret = _is_secret(name, kind, value, written)
    is_open = reach >= len(after) and (is_secret or len(value) < _ENOUGH_TO_JUDGE)
    return reading_of(f"value of {name}", (start, end), is_secret=is_secret, is_open=is_open)


_TEXT_OF_AN_ELEMENT = re.compile(r"""[^\s"<]*+""")


def _read_xml_element(name: str, after: str) -> Reading:
    """Without its closing tag, `<password>` is a blank to fill in."""
    kind, end = kind_of(name), end_of(_TEXT_OF_AN_ELEMENT, after, 1)
    if kind is None:
        return NOTHING
    value = after[1 : min(end, _ENOUGH_TO_JUDGE)]
    is_secret = after.startswith("</", end) and _is_secret(name, kind, value, Written.IN_QUOTES)
    is_open = after[end:] in ("", "<")
    return reading_of(f"value of {name}", (1, end), is_secret=is_secret, is_open=is_open)


# A line can begin a JSON string, and follow its number, a list's dash or a diff's sign.
_STARTS_A_LINE = re.compile(r"""(?:\A|[\n\t"→|])[ +-]*+\Z""")


def _how_written(lead: str, name: str, link: str, is_quoted: bool, follows: str) -> Written:
    is_an_option = name.startswith("--") or lead.endswith((";", "?", "&"))
    if link == "=" and (name.isupper() or is_an_option):
        return Written.AS_A_SETTING
    if is_quoted:
        return Written.IN_QUOTES
    starts_its_line = _STARTS_A_LINE.search(lead) is not None
    if starts_its_line and follows in ("", "\r", "\n", '"'):
        return Written.AS_A_LINE
    return Written.AMONG_OTHER_WORDS


# Lexers have tokens, fetch() has credentials, and Kubernetes names its secrets.
_NAME_WITH_OTHER_MEANINGS = re.compile(
    r"(?:credentials?|secrets|keys|passwords|(?:client|private|signing|master)_?key|token)\Z", re.I
)
_TOKEN_THAT_GRANTS_ACCESS = re.compile(
    r"(?:access|api|auth|bearer|bot|id|refresh|secret|security|session)[_.-]?token\Z", re.I
)
_PATH_OR_URL = re.compile(r"[~.]*+/(?:[\w.]*[a-z]{3}[\w.-]*+(?:/|\Z)|\Z)|[A-Z]:\\|\w++://|-----")
_CODE = re.compile(r"[!&*@$(\[{]*+[A-Za-z_][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*+)*+[(\[<]")
_DOTTED_NAME = re.compile(r"[!&*@$(\[{]*+[A-Za-z_][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$#][\w$]*+)++")
_BRACKET = re.compile(r"[()\[\]{}]")
_TOKEN = re.compile(r"[\w+/=~.:%|$-]{16,}", re.ASCII)
_COOKIE = re.compile(r"=([\w+/=.:%-]{16,})")
_SPEAKS_OF_SECRETS = re.compile(r"pass|pwd|secret|token|key|auth|cred", re.IGNORECASE)
_ONE_WORD = re.compile(r"[a-z]{6,}(?:-[a-z]++)*+")
_TYPES = frozenset({"boolean", "buffer", "integer", "number", "object", "unknown", "varchar"})


def _is_secret(name: str, kind: Name, value: str, written: Written) -> bool:
    if _is_cookie(name):
        return any(looks_generated(each) for each in _COOKIE.findall(value))
    if len(value) < 4 or stands_in_for_a_secret(value) or _is_path_or_code(value, written):
        return False
    if _needs_a_generated_value(name, kind, written):
        return _TOKEN.fullmatch(value) is not None and looks_generated(value)
    if kind is Name.TOKEN and (len(value) < 8 or " " in value):
        return False
    if written is Written.AS_A_SETTING:
        return True
    if " " in value or _is_a_name(value, name):
        return False
    if written is Written.IN_QUOTES:
        return True
    if written is Written.AS_A_LINE and _ONE_WORD.fullmatch(value):
        return not (value in _TYPES or (value.isalpha() and _SPEAKS_OF_SECRETS.search(value)))
    return _is_more_than_words(value, written)


def _is_cookie(name: str) -> bool:
    return name.lower().endswith(("cookie", "cookies"))


def _is_path_or_code(value: str, written: Written) -> bool:
    if _PATH_OR_URL.match(value) and not looks_generated(value.partition("://")[0]):
        return True
    code = _CODE.match(value) or _DOTTED_NAME.fullmatch(value)
    if written is Written.IN_QUOTES or written is Written.AS_A_SETTING:
        return bool(code) and not any(map(str.isdecimal, value)) and not looks_generated(value)
    if written is Written.AMONG_OTHER_WORDS and _BRACKET.search(value):
        return True
    return code is not None and not _is_made_of_random_parts(code[0])


def _is_made_of_random_parts(dotted: str) -> bool:
    """Some keys have dots in them, but no plain word before the first."""
    return looks_generated(dotted.partition(".")[0])


def _needs_a_generated_value(name: str, kind: Name, written: Written) -> bool:
    if kind is Name.VAGUE:
        return True
    if written is Written.AS_A_SETTING and name.isupper():
        return kind is Name.SHORT and "_" not in name
    if kind is Name.SHORT:
        return written is not Written.AS_A_SETTING
    has_other_meanings = _NAME_WITH_OTHER_MEANINGS.search(name) is not None
    return has_other_meanings and not _TOKEN_THAT_GRANTS_ACCESS.search(name)


def _is_a_name(value: str, name: str) -> bool:
    """Whether it says where the secret is, as in `api_key="OPENAI_API_KEY"`."""
    if _letters_of(value) in _letters_of(name) and not any(map(str.isdecimal, value)):
        return True
    is_an_identifier = value.isidentifier() and not looks_generated(value)
    is_compound = "_" in value or not value.islower()
    return is_an_identifier and is_compound and is_secret_key(value.rstrip("_")) and value[-1] > "9"


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalpha, text)).lower()


def _is_more_than_words(value: str, written: Written) -> bool:
    """A value with no quotes could be a variable, so it needs more than letters."""
    if len(value) < 6 or not value.isascii():
        return False
    if looks_generated(value):
        return True
    may_be_a_variable = "_" in value or _SPEAKS_OF_SECRETS.search(value)
    if written is Written.AMONG_OTHER_WORDS and value.isidentifier() and may_be_a_variable:
        return False
    has_letters = any(map(str.isalpha, value))
    has_digits = any(map(str.isdecimal, value))
    return has_digits and (has_letters or written is Written.AS_A_LINE)


_BEARER_TOKEN = re.compile(r"[ +]([\w+/=~.|:-]*+)", re.ASCII)


def _read_bearer_token(before: str, after: str) -> Reading:
    if (match := _BEARER_TOKEN.match(after)) is None:
        return NOTHING
    token, start = match[1].rstrip(".:"), match.start(1)
    is_whole = not after.startswith("[", match.end())  # else its prefix stands before a mask
    is_secret = is_whole and len(token) >= 16 and looks_generated(token[:128])
    is_open = match.end() == len(after)
    span = (start, start + len(token))
    return reading_of("bearer token", span, is_secret=is_secret, is_open=is_open)


# This leaves out the commonest code, such as `key = name(` and `token=token,`.
_CODE_FOLLOWS = r" (?!bearer |basic |token )[a-z_]++[(\[,;) ](?!=)|[a-z_]++[,)][\s\\)]"
_A_VALUE_FOLLOWS = (
    rf"""[\\"'`\]* \t]{{0,40}}+(?:=(?!=)|:(?!:))(?!{_CODE_FOLLOWS})"""
    r"|>[a-z0-9+/]"
    r"|%(?:25)?(?:2[027]|3[ad])|\\++(?:u00|x1b|033)|\x1b"  # or an escape, which may be a sign
    r"""|[\\"',\snrt]{1,64}+value\\*+["']? ?:"""
)
_NAME_ENDINGS = (
    "k(?:ey(?<=[a-z0-9_]key)s?|en(?<=token)|ie(?<=cookie)s?)",
    "p(?:ass(?:word|wd|phrase)?|wd)",
    "cre(?:t(?<=secret)(?:string)?|dentials?)",
    "uth(?<=auth)(?:orization)?",
)
# As in API_KEY_MISTRAL. Only a long value counts there, which leaves out nearly all code.
_QUALIFIER = r"""_[a-z0-9_]{1,24}+(?=[\\"' ]{0,8}+[=:][\\"' ]{0,8}+[a-z0-9_+/]{16})"""
# No letter follows, so that a stream is not searched after each "tokens", "passed" or "author".
_NAME_CUES = tuple(
    Cue(f"{ending}(?:{_QUALIFIER}|{VARIANT})(?![a-z])", _A_VALUE_FOLLOWS)
    for ending in _NAME_ENDINGS
)

RULES = (
    Rule(_NAME_CUES, _read_named_value),
    Rule((Cue("bearer", r"(?:[ +]|%20)[a-z0-9_+/=~|:%\\]{16}"),), _read_bearer_token),
)
