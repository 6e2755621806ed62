"""Whether a name says that its value is a secret, and whether the value agrees."""

import re
from enum import Enum, auto
from functools import lru_cache

LONGEST_NAME = 48
VARIANT = (
    r"(?:_?\d{1,2}|[_-](?:prod|production|dev|test|staging|live|old|new|value|data|b64|base64"
    r"|base|confirm|confirmation))?"
)


class Name(Enum):
    PASSWORD = auto()  # its value may be an ordinary word
    TOKEN = auto()
    SHORT = auto()  # `pass` and `pwd` also mean other things
    VAGUE = auto()  # only a generated value counts


_TELLING_NAME = re.compile(
    r"(?:(?P<PASSWORD>pass(?:w(?:or)?d|phrase|code)s?|masterauth|(?:bind|root)pw|(?<![a-z])psk"
    r"|(?:db|store|key|ssh|require)pass|(?:db|sql|smtp|mail|ftp|admin|root|user)[_.-]?(?:pass|pwd))"
    r"|(?P<TOKEN>(?:api|access|secret|private|account|signing|encryption|master|license|auth"
    r"|subscription|client|preshared)[_ .-]?keys?|secret(?:s|string)?|token|credentials?"
    rf"|authorization|cookies?)){VARIANT}$",
    re.IGNORECASE,
)
_OTHER_NAME = re.compile(
    r"(?:(?P<SHORT>(?<![a-z])(?:pass|pw)|pwd)"
    r"|(?P<VAGUE>(?-i:[A-Z0-9]_(?:KEY|PAT))|x-(?!idempotency|cache)\w{1,20}-key|[?&]key"
    r"|(?<![a-z])(?:auth|sig)|(?:[?&]|amz-|goog-)signature"
    rf"|session_?id)){VARIANT}$",
    re.IGNORECASE,
)
# A cursor is `page_token`, but FB_PAGE_TOKEN is a secret.
_NO_SECRETS_NAME = re.compile(
    r"(?:(?:PUBLIC|PUBLISHABLE|CACHE|IDEMPOTENCY|OBJECT|S3|GPG)_KEY|(?<![\w-])page(?:_t|T)oken)$"
    r"|(?i:(?:continuation|next_?page|(?<![a-z])(?:[be]os|pad|unk|sep|cls|mask))_?token"
    r"|[^?&]session_id|^session_?id)$"
)
# A variable that says afterwards what its secret is for, as API_KEY_MISTRAL does.
_QUALIFIED_NAME = re.compile(r"(?:API_?KEY|SECRET|PASSWORD|(?<=_)TOKEN)(?:_[A-Z0-9]++){1,3}$")
_ABOUT_A_SECRET = re.compile(
    r"_(?:ADDRESS|ARN|CHARS|DIGEST|FILE|HASH|HEADER|ID|NAME|PATH|PREFIX|SHA\d*|UR[IL]|UUID)$"
)
# What stands in for a secret: a variable, a template, a blank to fill in, or a mask.
# A password can have the form of $WORD too, so such a variable must be named for a secret.
_VARIABLE = r"(?:[A-Z][A-Z\d]*+_)*(?:API|PG)?(?:KEY|PASS(?:WORD|WD)?|PWD?|PAT|SECRET|TOKEN)"
_STAND_IN = re.compile(
    rf"(?:\$(?:env:)?{_VARIABLE}|%{_VARIABLE}%|\{{(?:[a-z_]++\.)*+(?:{_VARIABLE.lower()})?\}}"
    r"|\$\{[\w.]++\}|<[A-Za-z_ /-]++>|%s|\*{3,}+|x{3,}+|\.{3}"
    r"|\$?\{\{(?: [^{}]++|[A-Za-z_.]++)\}\}|\$\([A-Za-z_./-]++(?: [^()]++)?\))[\s.,:;)\]}`]*"
)
_PATH = re.compile(r"[~.]*+/(?:[A-Za-z][a-z]*+(?:/|$)|$)|[A-Z]:[\\/]|\w++://")
_NO_PASSWORD = re.compile(
    r"[\w.]*+[(\[]|\S*?\.[a-z]{2,4}\b|(?:sha|md|base|utf|argon|pbkdf|oauth|v)-?\d", re.IGNORECASE
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PLAIN_WORD = re.compile(r"(?=.*[aeiouyAEIOU])[A-Za-z][a-z]+")
_UNSPEAKABLE = re.compile(r"[a-z]{25}|[b-df-hj-np-tv-xz]{8}|\d{9}")


def kind_of(name: str) -> Name | None:
    return _kind_of(name[-LONGEST_NAME:])


@lru_cache(2048)
def _kind_of(name: str) -> Name | None:
    start = max(0, len(name) - 32)
    match = _TELLING_NAME.search(name, start) or _OTHER_NAME.search(name, start)
    if _NO_SECRETS_NAME.search(name):
        return None
    if match:
        return Name[match.lastgroup or ""]
    is_qualified = _QUALIFIED_NAME.search(name) and not _ABOUT_A_SECRET.search(name)
    return Name.VAGUE if is_qualified else None


def is_secret_key(key: str) -> bool:
    """Whether anything at all under this key is a secret."""
    return kind_of(key) in (Name.PASSWORD, Name.TOKEN)


def is_secret(kind: Name, value: str, *, assigned: bool) -> bool:
    """A value that is not `assigned` merely stands beside the name, so it must look the part."""
    if is_stand_in(value):
        return False
    if assigned and kind in (Name.PASSWORD, Name.TOKEN):
        return True
    if _PATH.match(value):
        return False
    if assigned and kind is Name.SHORT:
        return len(value) > 5 and not value.isdecimal()
    if " " in value or len(value) < 6:
        return False
    if kind is Name.PASSWORD and not _NO_PASSWORD.match(value):
        return any(map(str.isdecimal, value)) and any(map(str.isalpha, value))
    return len(value) >= 16 and "(" not in value and looks_generated(value[:128])


def is_stand_in(value: str) -> bool:
    return _STAND_IN.fullmatch(value) is not None and not looks_generated(value[:128])


def looks_generated(text: str) -> bool:
    """A name is made of words. A key keeps changing case, or has many digits or few vowels."""
    scraps = [
        sum(not _PLAIN_WORD.fullmatch(word) for word in _WORD.findall(section))
        for section in re.split(r"[\W_]", text)
    ]
    return max(scraps) > 3 or sum(scraps) > 6 or _UNSPEAKABLE.search(text) is not None
