"""Credentials that their own form gives away: keys with a known prefix, JWTs and private keys.

The prefix is public, and stays. It tells a reader what was there, and it lets a stream's events be
written at once until a whole prefix has gone by.
"""

import re

from sselog.credentials.names import looks_generated
from sselog.credentials.rule import NOTHING, Cue, Reading, Rule, Span, end_of, reading_of

# Each kind with its prefixes, and the fewest characters that follow one.
_KEYS = {
    "Anthropic key": ("sk-ant-", 20),
    "OpenAI key": ("sk-proj- sk-svcacct- sk-admin-", 20),
    "OpenRouter key": ("sk-or-", 20),
    "API key that starts with sk-": ("sk-", 20),
    "secret key, as of Stripe or Clerk": ("sk_live_ sk_test_ rk_live_ rk_test_", 16),
    "API key that starts with sk_": ("sk_", 32),
    "webhook secret": ("whsec_", 24),
    "Cerebras key": ("csk-", 32),
    "Fireworks key": ("fw_", 24),
    "Groq key": ("gsk_", 32),
    "Hugging Face token": ("hf_", 30),
    "LangSmith key": ("lsv2_", 32),
    "NVIDIA key": ("nvapi-", 32),
    "Perplexity key": ("pplx-", 32),
    "Pinecone key": ("pcsk_", 32),
    "Replicate token": ("r8_", 32),
    "Tavily key": ("tvly-", 24),
    "xAI key": ("xai-", 32),
    "Google API key": ("AIza", 35),
    "Google OAuth secret": ("GOCSPX-", 24),
    "Google OAuth token": ("ya29.", 30),
    "GitHub token": ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 30),
    "GitLab token": ("glpat- glptt- glrt- gldt-", 20),
    "Slack token": ("xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", 20),
    "npm token": ("npm_", 32),
    "PyPI token": ("pypi-", 50),
    "Docker token": ("dckr_pat_", 24),
    "DigitalOcean token": ("dop_v1_ doo_v1_", 60),
    "Grafana token": ("glsa_ glc_", 32),
    "Linear key": ("lin_api_", 32),
    "Notion token": ("ntn_", 40),
    "SendGrid key": ("SG.", 60),
    "Sentry token": ("sntrys_ sntryu_", 40),
    "Shopify token": ("shpat_ shpca_ shpss_", 32),
    "Supabase key": ("sbp_ sb_secret_", 24),
    "Vault token": ("hvs.", 24),
}
_KIND_AND_LENGTH = {
    prefix: (kind, length)
    for kind, (prefixes, length) in _KEYS.items()
    for prefix in prefixes.split()
}
KEY_PREFIXES = sorted(_KIND_AND_LENGTH, key=len, reverse=True)

# Not inside a word, a name with dashes, or a long run of base64.
_WORD_START = r"(?<![A-Za-z0-9])(?<![A-Za-z0-9_-][_-])"
_ENDS_IN_A_PREFIX = re.compile(rf"{_WORD_START}(?:{'|'.join(map(re.escape, KEY_PREFIXES))})\Z")
_KEY_BODY = re.compile(r"[A-Za-z0-9_-]*+")
_DOTTED_KEY_BODY = re.compile(r"[A-Za-z0-9_-]*+(?:\.[A-Za-z0-9_-]++)*+")
_UNBROKEN_RUN = re.compile(r"[A-Za-z0-9]{32}")
_GOOGLE_KEY_LENGTHS = range(35, 41)


def _read_key(before: str, after: str) -> Reading:
    prefix = _ENDS_IN_A_PREFIX.search(before, max(0, len(before) - len(KEY_PREFIXES[0])))
    if prefix is None:
        return NOTHING
    # The cue is the shortest prefix that fits, such as sk- for sk-ant-.
    key = prefix[0] + after
    longest = next(each for each in KEY_PREFIXES if key.startswith(each))
    kind, fewest = _KIND_AND_LENGTH[longest]
    start = len(longest) - len(prefix[0])
    pattern = _DOTTED_KEY_BODY if longest.endswith(".") else _KEY_BODY
    end = end_of(pattern, after, start)
    body = after[start:end]
    is_secret = len(body) >= fewest and _is_random(body)
    if longest == "AIza":  # four letters turn up in any large image
        is_secret = is_secret and len(body) in _GOOGLE_KEY_LENGTHS
    return reading_of(kind, (start, end), is_secret=is_secret, is_open=after[end:] in ("", "."))


def _is_random(body: str) -> bool:
    return looks_generated(body[:128]) or _UNBROKEN_RUN.search(body) is not None


def _after_a_prefix() -> str:
    """A pattern that looks back from a prefix's last mark, which is quicker than 60 searches."""
    shortest = {
        re.sub("[-.]", "_", prefix.lower())
        for prefix in KEY_PREFIXES
        if prefix[-1] in "-_." and not prefix.startswith(tuple({*KEY_PREFIXES} - {prefix}))
    }
    endings = "|".join(sorted({prefix[-3:] for prefix in shortest}))  # rules most marks out at once
    whole = "|".join(f"(?<={prefix})" for prefix in sorted(shortest))
    # Most events of OpenAI's Responses API have an id whose start ends as SendGrid's prefix does.
    return f'(?<={endings})(?<!"msg_)(?:{whole})'


_ENDS_IN_AN_AWS_PREFIX = re.compile(rf"{_WORD_START}A[KS]IA\Z")
_AWS_BODY = re.compile(r"[A-Za-z0-9]*+")
_AWS_KEY = re.compile(r"(?!.*AAAA)[A-Z0-9]{16}")  # base64 writes zeros as a run of A


def _read_aws_key(before: str, after: str) -> Reading:
    if not _ENDS_IN_AN_AWS_PREFIX.search(before):
        return NOTHING
    end = end_of(_AWS_BODY, after[:32])
    is_secret = _AWS_KEY.fullmatch(after, 0, end) is not None
    return reading_of("AWS access key", (0, end), is_secret=is_secret, is_open=end == len(after))


_ENDS_AS_AWS_SIGNS = re.compile(r", ?Signature=\Z")
_HEX = re.compile(r"[0-9a-f]{0,64}+")


def _read_aws_signature(before: str, after: str) -> Reading:
    """The last part of an `Authorization` header of Signature Version 4."""
    if not _ENDS_AS_AWS_SIGNS.search(before):
        return NOTHING
    end = end_of(_HEX, after)
    return reading_of("AWS signature", (0, end), is_secret=end == 64, is_open=end == len(after))


_ENDS_IN_A_JWT_PREFIX = re.compile(rf"{_WORD_START}eyJ\Z")
_JWT_PARTS = re.compile(r"[A-Za-z0-9_-]*+(?:\.{1,2}[A-Za-z0-9_-]++){0,4}+")


def _read_jwt(before: str, after: str) -> Reading:
    if not _ENDS_IN_A_JWT_PREFIX.search(before):
        return NOTHING
    end = end_of(_JWT_PARTS, after)
    is_signed = after.count(".", 0, end) >= 2
    return reading_of("JWT", (0, end), is_secret=is_signed, is_open=after[end:] in ("", ".", ".."))


_ENDS_IN_A_BEGIN_LINE = re.compile(r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----\Z")
_BASE64_RUN = re.compile(r"[A-Za-z0-9/][A-Za-z0-9+/]*+=*+|\+[A-Za-z0-9+/]++=*+|-----END")
_SHORTEST_KEY_LINE = 24
_MOST_BEFORE_THE_KEY = 160  # such as the headers of an encrypted one
_MOST_BETWEEN_LINES = 100  # such as indentation, quotes, and a line's number or file


def _read_private_key(before: str, after: str) -> Reading:
    """Masks each line by itself, so that whatever a program has put between the lines stays."""
    if not _ENDS_IN_A_BEGIN_LINE.search(before):
        return NOTHING
    lines: list[Span] = []
    short_line: Span | None = None
    next_line_by = _MOST_BEFORE_THE_KEY
    for run in _BASE64_RUN.finditer(after):
        if run.start() > next_line_by:
            return Reading("private key", lines)
        if run[0] == "-----END":
            return Reading("private key", [*lines, short_line] if short_line else lines)
        if len(run[0]) >= _SHORTEST_KEY_LINE and (lines or looks_generated(run[0][:128])):
            lines.append(run.span())
            short_line, next_line_by = None, run.end() + _MOST_BETWEEN_LINES
        elif lines and len(run[0]) % 4 == 0 and not run[0].isdecimal():
            short_line = short_line or run.span()  # the last line, if the end follows
    if len(after) > next_line_by + _SHORTEST_KEY_LINE:
        return Reading("private key", lines)
    return Reading("private key", lines, _start_of_undecided_text(after, lines))


def _start_of_undecided_text(after: str, lines: list[Span]) -> int:
    if not lines:
        return 0
    start, end = lines[-1]
    return start if end == len(after) else end


_A_KEY_FOLLOWS = r"[a-z0-9_\\\x1b\[;]{20}"  # grep puts a colour code after what it has matched
_PREFIX_CUES = (
    Cue("_(?<=[a-z0-9]_)", _A_KEY_FOLLOWS, _after_a_prefix()),
    Cue("za(?<=aiza)", _A_KEY_FOLLOWS),
)

RULES = (
    Rule(_PREFIX_CUES, _read_key),
    Rule((Cue("ia(?<=a[ks]ia)", "[a-z0-9]{16}"),), _read_aws_key),
    Rule((Cue("gnature=", "[0-9a-f]{16}"),), _read_aws_signature),
    Rule((Cue("yj(?<=eyj)", "[a-z0-9_]{8}"),), _read_jwt),
    Rule((Cue("_____(?:(?<=key_____)|(?<=block_____))"),), _read_private_key),
)
