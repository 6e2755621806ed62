"""How a program is to be started, so that its calls come through the proxy."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json, as_object
from sselog.proxy.claude_settings import SettingsFile
from sselog.proxy.routes import base_url

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com"

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export +)?(\w+)[ \t]*(?:=|: )[ \t]*["'`]?([^\s"'`#]*)""", re.MULTILINE
)


class Plan:
    """A program's command, variables and routes, which an agent's `redirect` changes.

    `upstreams` are those that the user has chosen, by path prefix.
    """

    def __init__(self, command: list[str], address: str, upstreams: dict[str, str]) -> None:
        self.command, self.environment = list(command), dict(os.environ)
        self.address, self.upstreams = address, upstreams
        self.routes: dict[str, str] = {}
        self.key_routes: dict[str, str] = {}  # where an API key goes, if a login goes elsewhere
        self.obstacle = ""  # why calls may pass the proxy by
        self.settings_file: SettingsFile | None = None

    def chosen(self, provider: str) -> str | None:
        return self.upstreams.get(f"/{provider}") or self.upstreams.get("")

    def route(self, provider: str, configured: str, version: str = "") -> str:
        """Add a route, and return the base URL to use in the place of `configured`.

        `version` is the path that this client expects in a base URL, for a chosen one with none.
        """
        chosen = self.chosen(provider)
        if chosen and not urlsplit(chosen).path:
            chosen += version
        try:
            self.routes[f"/{provider}"] = base_url(chosen or configured)
        except SettingError as error:
            raise SettingError(
                f"cannot use the base URL that is set for {provider}: {error}"
            ) from None
        return f"{self.address}/{provider}"

    def bypassing_proxies(self) -> dict[str, str]:
        """Return the variables that keep a firewall's proxy from being asked for our port."""
        given = {name.lower(): value for name, value in os.environ.items() if value}
        if given.keys().isdisjoint(("all_proxy", "http_proxy", "https_proxy")):
            return {}
        hosts = given.get("no_proxy", "")
        hosts = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
        return {"NO_PROXY": hosts, "no_proxy": hosts}

    def values_of(self, *flags: str) -> dict[int, str]:
        """Return what the command gives for an option, by the place of each such argument."""
        found = {}
        for at, argument in enumerate(self.command):
            flag, equals, value = argument.partition("=")
            if argument == "--":
                break
            if argument in flags and self.command[at + 1 :]:
                found[at + 1] = self.command[at + 1]
            elif equals and flag in flags:
                found[at] = value
        return found

    def refuse_unless_chosen(self, provider: str, file: Path, variable: str) -> None:
        """Refuse a base URL from a project's files, unless the user has chosen an upstream."""
        if not self.chosen(provider):
            raise SettingError(
                f"{file} sets {variable}, and a project's files could send your key anywhere. "
                f"If you trust that URL, give it as --upstream {provider}=URL"
            )


def project_folders() -> list[Path]:
    """Return the folders from the git repository's root down to here, or none outside one."""
    above = [Path.cwd(), *Path.cwd().parents]
    return next((above[at::-1] for at, each in enumerate(above) if (each / ".git").exists()), [])


def settings_in(file: Path) -> Json:
    """Read a file of TOML, or of JSON with comments.

    A damaged one raises, because passing over it could lose the user's gateway.
    """
    try:
        text = file.read_text("utf-8-sig")
        return tomllib.loads(text) if file.suffix == ".toml" else parse_settings(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise SettingError(f"cannot tell which gateway {file} sets: {error}") from None


def variables_in(file: Path) -> dict[str, str]:
    """Read a `.env` file. One that cannot be read gives the program no variables either."""
    try:
        text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    except OSError:
        return {}
    return dict(_ASSIGNMENT.findall(text))


def parse_settings(text: str) -> Json:
    return as_object(json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}"))


def last_at(layers: list[Json], *keys: str) -> Any:
    """Return the value at this path in the last layer of settings that has one."""
    values: list[Any] = layers
    for key in keys:
        values = [as_object(each).get(key) for each in values]
    return next(filter(None, reversed(values)), None)
