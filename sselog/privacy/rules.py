"""What redaction looks for. A rule yields the spans of a text that must go.

The built-in patterns run in linear time: each unbounded repeat is possessive, and can start
only where a run of its characters starts.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus

Span = tuple[int, int, str]  # start, end, and the label of what was there
Rule = Callable[[str], Iterable[Span]]

# Scripts whose words run on without spaces, so that no boundary can be asked for.
_UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff"


def _address(letter: str) -> re.Pattern[str]:
    local, label = rf"(?:{letter}|[.+'’-]|%(?!40))", rf"(?:{letter}|-)++"
    return re.compile(rf"(?<!{local}){local}++(?:@|%40){label}(?:\.{label})++")


_IMAGE_SUFFIXES = ("gif", "jpeg", "jpg", "png", "svg", "webp")
_EMAILS = (_address(rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])"), _address(rf"[\w{_MARKS}]"))


def emails(text: str) -> Iterator[Span]:
    if "@" not in text and "%40" not in text:
        return
    covered: set[int] = set()
    # The first pattern stops at unspaced prose; the second finds addresses in such scripts.
    for pattern in _EMAILS[: 1 if text.isascii() else 2]:
        for match in pattern.finditer(text):
            at = match.start() + max(match[0].find("@"), 0)
            labels = re.split("@|%40", match[0])[-1].split(".")[1:]
            # Not `checkout@v4.1` or `icon@2x.png`. The next word may be glued to a real one.
            is_domain = any(len(label) > 1 and not label[0].isdigit() for label in labels)
            if at not in covered and is_domain and labels[0] not in _IMAGE_SUFFIXES:
                covered.add(at)
                yield match.end() - len(match[0].lstrip("'’.")), match.end(), "email"


_GAP = "[ \u00a0\u202f.\u2010-\u2013-]"
_PHONE = re.compile(
    rf"(?=[+(\d])(?:\(?\+[1-9](?:(?:{_GAP}|[()/]){{0,2}}\d){{7,14}}"
    rf"|(?<!\d)(?<!\d[.-])(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})"
    rf"\d{{3}}{_GAP}\d{{4}}(?![.-]?\d)"
    rf"|(?<![\w.:/-])(?!\d\d[./-]\d\d[./-]\d{{4}}(?!\d))"
    rf"\(?0\d{{1,4}}\)?(?:{_GAP}|/)\d(?:{_GAP}?\d){{5,10}}(?![\w-]))"
)


def phones(text: str) -> Iterator[Span]:
    for match in _PHONE.finditer(text):
        is_amount = re.fullmatch(r"\+\d+\.\d\d?", match[0])
        if not is_amount and sum(map(str.isdecimal, match[0])) >= (8 if "+" in match[0] else 9):
            yield *match.span(), "phone"


_CARD_START = re.compile(r"[2-6](?<!\d[2-6])(?<!\d\.[2-6])(?=\d{3}(?:[ \u00a0-]?\d){9})")
_CARD_LAYOUTS = tuple(
    re.compile(layout.replace("_", "[ \u00a0-]") + r"(?!\d)")
    for layout in (
        r"\d{13,19}", r"\d{4}(?:_\d{4}){3}_\d{3}", r"\d{4}_\d{4}_\d{4}_\d{1,4}",
        r"\d{4}_\d{6}_\d{4,5}",
    )
)  # fmt: skip


def cards(text: str) -> Iterator[Span]:
    for start in _CARD_START.finditer(text):
        for layout in _CARD_LAYOUTS:
            if (match := layout.match(text, start.start())) and _passes_luhn(match[0]):
                yield *match.span(), "card"


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_SECRET_NAMES = (
    "(?:api|access|secret|private)[_ -]?keys?|secret_key_base|secrets?|passw(?:or)?ds?|passphrase"
    "|token|credentials?|authorization|cookies?"
)
_SECRET_KEY = re.compile(rf"(?:{_SECRET_NAMES})$", re.IGNORECASE)
_KEY = r"[A-Za-z0-9_-]"
_PREFIXED_KEY = re.compile(
    r"(?:sk-(?:ant|proj|svcacct|admin|or)-|(?<![A-Za-z])(?:sk-|xai-|pplx-|glpat-|xox[abeprs]-|ya29\."
    r"|pypi-AgE|tvly-|nvapi-|[sr]k_(?:live|test)_|whsec_|gsk_|gh[oprsu]_|github_pat_)|AIza)"
    rf"{_KEY}{{16,}}+"
    r"|(?<![A-Za-z])(?:hf|r8|npm)_[A-Za-z0-9]{30,}+"
    rf"|SG\.{_KEY}{{22}}\.{_KEY}{{43}}"
    r"|A[KS]IA[A-Z0-9]{16}"
)
_JWT_TAIL = re.compile(rf"\.{_KEY}{{2,}}+\.{_KEY}*+")
_JWT_HEAD = re.compile(rf"eyJ{_KEY}{{6,}}+")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----.*?(?:-----END [A-Z0-9 ]{0,50}-----|\Z)",
    re.DOTALL,
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,256}+:([^\s/]{1,256})@")
_BEARER = re.compile(r"(?:[Bb]earer|BEARER|(?<=ation: )Basic)[ \t]{1,4}([A-Za-z0-9._~+/-]{8,}+=*+)")
_ASSIGNMENT = re.compile(
    r"(?::=|=>|[:=])(?:\*\*)?[ \t]{0,4}"
    r"(?:[A-Za-z][\w\[\]| ]{0,24}?[ \t]=[ \t]{0,4})?"  # a type annotation
    r"""(?:"((?:[^"\\\n]|\\.){1,1024}+)|['`]([^'`\n]{1,1024}+)|([^\s"',;&\\=][^\s"',;&\\]*+))"""
)
_HEADER_VALUE = re.compile(r""":[ \t]{0,4}(?:(?:Bearer|Basic|Token) )?([^\s"'][^\n"'\\]*+)""")
_CODE = re.compile(r"(?:str|string|bytes|None|null|true|false)\W*|[\w.]+[(\[].*", re.IGNORECASE)
_WORDS = re.compile(r"[A-Za-z_.]{1,15}\W*")
_SIGN = re.compile("[:=]")


def secrets(text: str) -> Iterator[Span]:
    for pattern in (_PREFIXED_KEY, _PRIVATE_KEY):
        for match in pattern.finditer(text):
            yield *match.span(), "secret"
    for match in _JWT_HEAD.finditer(text):
        if tail := _JWT_TAIL.match(text, match.end()):
            yield match.start(), tail.end(), "secret"
    for match in _URL_PASSWORD.finditer(text):
        yield *match.span(1), "secret"
    for match in _BEARER.finditer(text):
        if len(match[1]) >= 20 or not match[1].rstrip(".").isalpha():  # "the bearer presented it"
            yield *match.span(1), "secret"
    yield from _assigned_secrets(text)


def _assigned_secrets(text: str) -> Iterator[Span]:
    at = 0
    while sign := _SIGN.search(text, at):
        at = sign.end()
        name = text[max(0, at - 24) : at - 1].rstrip(" \t\"'`]*").lower()
        if not is_secret_key(name):
            continue
        is_header = name.endswith(("authorization", "cookie"))
        if is_header and (match := _HEADER_VALUE.match(text, sign.start())):
            at = match.end()
            yield *match.span(1), "secret"
        elif match := _ASSIGNMENT.match(text, sign.start()):
            at, bare = match.end(), match[3] or ""
            # "a token: today" is prose and `token = other` is code, but TOKEN=word is neither.
            spaced = not bare or text[match.start(3) - 1] in " \t"
            harmless = spaced and _WORDS.fullmatch(bare) and "pass" not in name[-10:]
            if not (harmless or _CODE.fullmatch(bare)):
                yield *match.span(match.lastindex or 0), "secret"


def is_secret_key(key: str) -> bool:
    return _SECRET_KEY.search(key, max(0, len(key) - 16)) is not None


BUILT_IN: dict[str, Rule] = {"secrets": secrets, "emails": emails, "phones": phones, "cards": cards}


def pattern_rule(pattern: re.Pattern[str]) -> Rule:
    return lambda text: [(*m.span(), "pattern") for m in pattern.finditer(text) if m[0]]


# Given as a name, one of these is left alone where it is written in lower case.
_ORDINARY_WORDS = """
    april art august baker bell best bill black brown bush carter case chase child clay cook
    dawn day dean drew early faith field fisher fox frank gene good grace grant gray green guy
    hall hill hope hunter jack joy june king lane lee light little long love major march mark
    mason may miles miller north page park pat penny porter price rain ray read reed rich river
    rob rose ruby sky small snow stone strong sue summer swift walker ward west white will
    winter wolf wood young
"""
_NEEDS_NO_BOUNDARY = re.compile(rf"[{_UNSPACED}]|.{{8}}")


def identifier_rule(identifiers: Iterable[str]) -> Rule:
    """Finds each in any case, spacing, Unicode form or URL encoding. Short ones as whole words."""
    given = {each.strip() for each in identifiers} - {""}
    words = {each.lower() for each in given}.intersection(_ORDINARY_WORDS.split()) - given
    spellings = sorted({form for each in given for form in _spellings(each)}, key=len, reverse=True)
    patterns = [
        (re.compile(_flexible(each), re.IGNORECASE), bool(_NEEDS_NO_BOUNDARY.search(each)))
        for each in spellings
    ]

    def find(text: str) -> Iterator[Span]:
        for pattern, anywhere in patterns:
            for match in pattern.finditer(text):
                if anywhere or (match[0] not in words and _stands_alone(text, *match.span())):
                    yield *match.span(), "identifier"

    return find


def _spellings(identifier: str) -> set[str]:
    composed, decomposed = (unicodedata.normalize(form, identifier) for form in ("NFC", "NFD"))
    unaccented = re.sub("[\u0300-\u036f]", "", decomposed)
    forms = {composed, decomposed, composed.upper(), unaccented}
    forms |= {quote(composed, safe="", errors="replace"), quote_plus(composed, errors="replace")}
    return {form.lower() if len(form.lower()) == len(form) else form for form in forms} - {""}


def _flexible(spelling: str) -> str:
    words = (re.sub("['’ʼ]", "['’ʼ]", re.escape(word)) for word in spelling.split())
    return r"[\s_.-]{1,32}".join(words)


def _stands_alone(text: str, start: int, end: int) -> bool:
    return _is_boundary(text[max(start - 1, 0) : start + 1], start == 0) and _is_boundary(
        text[end - 1 : end + 1], end == len(text)
    )


def _is_boundary(pair: str, at_an_end: bool) -> bool:
    if at_an_end or _NEEDS_NO_BOUNDARY.search(pair) or (pair[0].islower() and pair[1].isupper()):
        return True
    return not (pair.isalpha() or pair.isdecimal())
