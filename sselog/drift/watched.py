"""Digests of the files named in `watch`: of their meaning where their format is known."""

import configparser
import json
import shlex
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from sselog.drift.config import digest_of
from sselog.textfiles import read_text


class Watched(NamedTuple):
    meaning: str | None  # None for a file that is empty or absent
    text: str | None = None
    problem: str | None = None


def look_at(path: Path) -> Watched:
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
    return "env" if path.name.startswith(".env") else path.suffix.lower().removeprefix(".")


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
            lines = (line.strip().removeprefix("export ") for line in text.split("\n"))
            pairs = (line.partition("=") for line in lines if not line.startswith("#"))
            return {name.strip(): _env_value(value) for name, _, value in pairs}
    return text


def _env_value(value: str) -> str:
    value = value.strip()
    try:
        return (
            shlex.split(value)[0] if value[:1] in ("'", '"') else value.partition(" #")[0].strip()
        )
    except ValueError:
        return value


def _parse_yaml(text: str) -> Any:
    try:
        import yaml  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        return text
    return list(yaml.safe_load_all(text))
