"""Puts the contents, the styles and the scripts into one HTML file.

Logged text is only ever in the JSON, and the scripts only ever make text nodes of it. Should that
fail, the Content-Security-Policy lets nothing run or load but the page's own style and script.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

from sselog.protocol.dialects.base import Json
from sselog.web.contents import Contents
from sselog.web.texts import script_json

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def render(contents: Contents) -> Iterator[str]:
    """Yield a report, in pieces."""
    before, after = _around_the_data(may_connect_to="'none'")
    yield before
    yield f'{{"about":{script_json(contents.about)}'
    lists = {"rows": contents.rows} | vars(contents.details)
    for name in ("rows", "phases", "transcripts", "calls", "pieces"):
        yield f',\n"{name}":['
        for number, text in enumerate(lists[name]):
            yield (",\n" if number else "\n") + text
        yield "]"
    yield "}" + after


def live_page(about: Json) -> str:
    """Return the page with no turns in it, so that it asks its server for them."""
    before, after = _around_the_data(may_connect_to="'self'")
    return before + script_json({"about": about}) + after


def _around_the_data(may_connect_to: str) -> list[str]:
    style, script = _asset("page.css"), _joined("main.js", set())
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        f"connect-src {may_connect_to}; img-src data:; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    slots = {"policy": policy, "style": style, "script": script}
    return [
        re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], half)
        for half in _asset("page.html").split("{{data}}")
    ]


def _joined(module: str, seen: set[str]) -> str:
    """Return a module after all that it imports. They then share one scope, and one file."""
    if module in seen:
        return ""
    seen.add(module)
    return _IMPORT.sub(lambda found: _joined(found[1], seen), _EXPORT.sub("", _asset(module)))


def _asset(name: str) -> str:
    return (files("sselog.web") / "static" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"
