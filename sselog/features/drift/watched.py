"""Digests of the files named in `watch`: of their meaning where their format is known."""

import configparser
import glob
import json
import os
import re
import tomllib
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from sselog.errors import SettingError
from sselog.features.drift.config import digest_of
from sselog.textfiles import read_text

_MAX_FILES = 1000
_ENV_LINE = re.compile(
    r"""(?:export\s+)?([\w.]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^"'].*?)?)(?:\s+#.*)?"""
)


class Watched(NamedTuple):
    meaning: str | None  # None for a file that is empty or absent
    text: str | None = None
    problem: str | None = None


def look_at(path: Path) -> Watched:
    """A folder or a glob stands for its files, without hidden ones."""
    if not (path.is_dir() or (glob.has_magic(str(path)) and not path.exists())):
        return _look_at_file(path)
    pattern = os.path.join(glob.escape(str(path)), "**") if path.is_dir() else str(path)
    names = list(
        islice(filter(os.path.isfile, glob.iglob(pattern, recursive=True)), _MAX_FILES + 1)
    )
    if len(names) > _MAX_FILES:
        raise SettingError(f"bad setting watch: {path} has more than {_MAX_FILES} files")
    files = {name: _look_at_file(Path(name)) for name in sorted(names)}
    problems = (f"{name}: {each.problem}" for name, each in files.items() if each.problem)
    return Watched(
        digest_of({name: each.meaning for name, each in files.items()}), None, next(problems, None)
    )


def _look_at_file(path: Path) -> Watched:
    try:
        if path.exists() and not path.is_file():
            return Watched(None, problem="it is not a regular file")
        text = read_text(path)
    except FileNotFoundError:
        return Watched(None)
    except UnicodeError:
        return Watched(blake3(path.read_bytes()).hexdigest(16))
    except (OSError, ValueError) as error:
        return Watched(None, problem=getattr(error, "strerror", None) or str(error))
    as_text = blake3(text.encode()).hexdigest(16) if text else None
    try:
        parsed = _parse(path, text)
    except Exception as error:  # each parser has errors of its own, which may quote a secret
        line = getattr(error, "lineno", None)
        where = f" at line {line}" if line else ""
        return Watched(as_text, as_text, f"it is not valid {_format_of(path).upper()}{where}")
    return Watched(as_text if parsed is text else digest_of(parsed), as_text)


def _format_of(path: Path) -> str:
    return (
        "env" if path.name.split(".")[:2] == ["", "env"] else path.suffix.lower().removeprefix(".")
    )


def _parse(path: Path, text: str) -> Any:
    match _format_of(path):
        case "toml":
            return tomllib.loads(text)
        case "json":
            return json.loads(text.strip() or "null")
        case "yaml" | "yml":
            return _parse_yaml(text)
        case "ini" | "cfg":
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(text)
            return {name: dict(section) for name, section in parser.items()}
        case "env":
            lines = [_ENV_LINE.fullmatch(line.strip()) for line in _without_comments(text)]
            pairs = {line[1]: line[2] or line[3] or line[4] for line in lines if line}
            return pairs if all(lines) else text
    return text


def _without_comments(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]


def _parse_yaml(text: str) -> Any:
    try:
        import yaml  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:  # in a block of text, a line that starts with # is no comment
        has_block = re.search(r"[|>][+-]?\d?[ \t]*(?:#.*)?$", text, re.MULTILINE)
        return text if has_block else _without_comments(text)
    return list(yaml.safe_load_all(text))
