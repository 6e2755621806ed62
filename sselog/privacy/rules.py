"""What redaction looks for. A rule yields the spans of a text that must go.

The built-in patterns run in linear time: each unbounded repeat is possessive, and can start
only where a run of its characters starts.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, quote_plus

from sselog.privacy.secret_places import Place, beside_names, in_commands, lower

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

# No network's numbers start with 20 or 21, as years do. The other form starts with the day.
_TIME = re.compile(r"2[01]|[23]\d(?:0[1-9]|1[0-2])20\d\d[0-2]\d[0-5]\d[0-5]\d(?!\d)")


def cards(text: str) -> Iterator[Span]:
    for start in _CARD_START.finditer(text):
        if _TIME.match(text, start.start()):
            continue
        for layout in _CARD_LAYOUTS:
            if (match := layout.match(text, start.start())) and _passes_luhn(match[0]):
                yield *match.span(), "card"


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


_KEY = r"[A-Za-z0-9_-]"
_KEY_PREFIX = re.compile(
    r"sk-(?P<unmistakable>ant-|proj-|svcacct-|admin-|or-)?|xai-|pplx-|glpat-|xox[abeprs]-|ya29\."
    r"|pypi-AgE|tvly-|nvapi-|sk_live_|sk_test_|rk_live_|rk_test_|whsec_|gsk_|gh[oprsu]_|github_pat_"
    r"|AIza(?P<anywhere>)|hf_(?=[^\W_]{30})|r8_(?=[^\W_]{30})|npm_(?=[^\W_]{30})"
)
_KEY_BODY = re.compile(rf"{_KEY}{{16,}}+")
_JWT_TAIL = re.compile(rf"\.{_KEY}{{2,}}+\.{_KEY}*+")
_JWT_HEAD = re.compile(rf"eyJ{_KEY}{{6,}}+")
_BEARER = re.compile(r"(?:bearer|ation: basic)[ \t]{1,4}([a-z0-9._~+/-]{8,}+=*+)")
_USER_AND_PASSWORD = r"""\(["'][^"'\n]{0,64}+["'], ?["']([^"'\n]{1,256}+)"""
# Each is searched for only in a text that has its clue. The secret is its last group, or all of it.
_FORMS = [
    (clue, re.compile(pattern))
    for clue, pattern in (
        ("sg.", rf"SG\.{_KEY}{{22}}\.{_KEY}{{43}}"),
        ("akia", r"AKIA[A-Z0-9]{16}"),
        ("asia", r"ASIA[A-Z0-9]{16}"),
        ("private key", r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,6}-----"
                        r"(?s:.*?)(?:-----END [A-Z0-9 ]{0,50}-----|\Z)"),
        ("://", r"://(?:[^\s:/@]{0,256}+:([^\s/]{1,256})|([A-Za-z0-9]{24,256}+))@"),
        ("@tcp(", r":([^\s:]{1,128}?)@tcp\("),
        ("hooks", r"(?:hooks\.slack\.com/services/\w{1,16}/\w{1,16}|/api/webhooks/\d{1,24})"
                  rf"/({_KEY}{{16,}}+)"),
        ("/bot", rf"/bot\d{{6,12}}:({_KEY}{{30,}}+)"),
        ("auth", rf"[Aa]uth=?{_USER_AND_PASSWORD}"),
        (".login(", rf"\.login{_USER_AND_PASSWORD}"),
        ("credential", rf"Credentials?{_USER_AND_PASSWORD}"),
        ("--password-stdin", r"""echo (?:-n )?["']?([^\s"'$]{1,4096}+)["']? ?\|.{0,200}?-stdin"""),
    )
]  # fmt: skip
_PLACEHOLDERS_LABEL = re.compile(r"(?<=\[redacted:)[a-z]{1,10}\]")


def secrets(text: str) -> Iterator[Span]:
    if len(text) < len("psk=a"):
        return
    lowered = lower(text)
    for find in (_known_forms, beside_names, in_commands):
        for start, end in find(text, lowered):
            if not _PLACEHOLDERS_LABEL.match(text, start):  # that is no user before a password
                yield start, end, "secret"


def _known_forms(text: str, lowered: str) -> Iterator[Place]:
    at = 0
    while prefix := _KEY_PREFIX.search(text, at):
        start, at = prefix.span()
        before = text[start - 1 : start]
        starts_a_word = prefix.lastgroup or not (before.isascii() and before.isalpha())
        if starts_a_word and (body := _KEY_BODY.match(text, at)):
            at = body.end()
            yield start, at
    for clue, pattern in _FORMS:
        if clue in lowered:
            yield from (match.span(match.lastindex or 0) for match in pattern.finditer(text))
    for match in _JWT_HEAD.finditer(text):
        if tail := _JWT_TAIL.match(text, match.end()):
            yield match.start(), tail.end()
    for match in _BEARER.finditer(lowered) if "bearer" in lowered or "basic" in lowered else ():
        if len(match[1]) >= 20 or not match[1].rstrip(".").isalpha():  # "the bearer presented it"
            yield match.span(1)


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
