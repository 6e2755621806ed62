"""Puts the contents, the styles and the scripts into one HTML file.

Logged text is only ever in the JSON, and the scripts only ever make text nodes of it. Should that
fail, the Content-Security-Policy lets nothing run or load but the page's own style and script.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

from sselog.read.report.contents import Contents
from sselog.read.report.texts import script_json

# They share one scope, and each uses only those before it.
_SCRIPTS = (
    "dom", "figures", "address", "search", "text", "charts", "timeline", "table", "list", "tags",
    "requests", "transcript", "main",
)  # fmt: skip


def render(contents: Contents) -> Iterator[str]:
    """The page, in pieces."""
    style = _asset("page.css")
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    slots = {"policy": policy, "style": style, "script": script}
    before, after = (
        re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], half)
        for half in _asset("page.html").split("{{data}}")
    )
    yield before
    yield f'{{"about":{script_json(contents.about)}'
    for name in ("rows", "phases", "transcripts", "tags", "calls", "pieces"):
        yield f',\n"{name}":['
        for number, text in enumerate(getattr(contents, name)):
            yield (",\n" if number else "\n") + text
        yield "]"
    yield "}" + after


def _asset(name: str) -> str:
    return (files("sselog.read.report") / "assets" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"
