"""The tables in tests/privacy/secret_cases, and how the rules do on them.

A line is a case. «kind» becomes a made-up secret, and a case with none is a look-alike that must
stay as it is. ⏎ is a new line, ␛ is the escape character, and `json ` starts a parsed value.
`! ` marks a case that the rules get wrong.
"""

import base64
import json
import random
import re
import string
from pathlib import Path
from typing import Any, NamedTuple

from sselog.processors import Redact

_TABLES = Path(__file__).parents[1] / "privacy" / "secret_cases"
_ALPHANUMERIC = string.ascii_letters + string.digits
_KINDS = {
    "key": lambda chance: "".join(chance.choices(_ALPHANUMERIC, k=36)),
    "hex": lambda chance: chance.randbytes(16).hex(),
    "b64": lambda chance: base64.b64encode(chance.randbytes(32)).decode(),
    "word": lambda chance: "".join(chance.choices(string.ascii_lowercase, k=10)),
    "pw": lambda chance: "{}{}{}{}7!{}{}#{}{}".format(*chance.choices(string.ascii_letters, k=8)),
}
_REDACT = Redact()


class Case(NamedTuple):
    line: str
    value: Any
    secrets: list[str]
    is_marked_wrong: bool

    @property
    def is_handled(self):
        """A secret counts as found only if no four of its characters in a row are left."""
        left = _REDACT(None, "info", {"event": "e", "value": self.value})["value"]
        pieces = (each[at : at + 4] for each in self.secrets for at in range(len(each) - 3))
        return (
            not any(piece in str(left) for piece in pieces) if self.secrets else left == self.value
        )


def cases(table):
    lines = (_TABLES / f"{table}.txt").read_text(encoding="utf-8").splitlines()
    return [_case(line) for line in lines if line and not line.startswith("# ")]


def _case(marked):
    line, secrets = marked.removeprefix("! "), []
    chance = random.Random(line)

    def made_up(match):
        secrets.append(_KINDS[match[1]](chance))
        return secrets[-1]

    text = re.sub(r"«(\w+)»", made_up, line).replace("⏎", "\n").replace("␛", "\x1b")
    value = json.loads(text[5:]) if text.startswith("json ") else text
    return Case(line, value, secrets, line != marked)


def score(table):
    """Secrets found, and look-alikes changed."""
    found = [case.is_handled for case in cases(table) if case.secrets]
    changed = [not case.is_handled for case in cases(table) if not case.secrets]
    return " | ".join(
        f"{sum(each)} of {len(each)} ({sum(each) / len(each):.0%})" for each in (found, changed)
    )
