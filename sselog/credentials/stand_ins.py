"""What people and programs write where a secret would go."""

import re

from sselog.credentials.names import is_stand_in, looks_generated

_ALREADY_LEFT_OUT = re.compile(r"\[(?:redacted|sselog)", re.IGNORECASE)
_TEMPLATE = re.compile(r"\$\{|\$\(|\{\{|\{[\w.\[\]()!:]*+\}|%\(\w++\)s|\A(?:<|\{[a-z_]|%s)")
_VARIABLE = re.compile(r"\$[A-Za-z_.:>-]++|\$[A-Z][A-Z\d_]*+|\$\d|%\w++%")
_BLANK = re.compile(
    r"\*{3}|\.{3}|…|x{4}|\A\W*+\Z|\A\[[a-z_ -]++\]?\Z|\A(?:your|insert|replace|enter)[-_ a-z]"
    r"|\A(?:none|null|nil|undefined|true|false|yes|no|empty|unset|required|optional|string)\Z"
    r"|\A(?:change[-_]?(?:me|it|this)|placeholder|redacted|hidden|masked|todo)\Z",
    re.IGNORECASE,
)
_EXAMPLE_PASSWORD = re.compile(r"(?:my_?)?(?:p|pw|pwd|pass|passwd|password|secret|token)", re.I)
_SAYS_IT_IS_MADE_UP = re.compile(
    r"(?:[a-z]++[-_/])*(?:dummy|example|fake|mock|sample|test)[a-z]*+(?:[-_/][a-z]++)*+",
    re.IGNORECASE,
)


def stands_in_for_a_secret(value: str) -> bool:
    """Whether it is a variable, a template, a blank to fill in, or a mask."""
    if _ALREADY_LEFT_OUT.search(value) or is_stand_in(value):
        return True
    if _TEMPLATE.search(value) or _BLANK.search(value):
        # A random password can have any of those signs in it, but then not only words around them.
        return not looks_generated(value[:128]) or "..." in value or "***" in value
    return bool(_VARIABLE.fullmatch(value) or _SAYS_IT_IS_MADE_UP.fullmatch(value[:128]))


def is_a_real_password(password: str) -> bool:
    return not (stands_in_for_a_secret(password) or _EXAMPLE_PASSWORD.fullmatch(password))
