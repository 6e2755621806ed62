"""Every setting, its default and its check, and the order in which sources win."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Number
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sselog.errors import SettingError
from sselog.logfiles import DEFAULT_NAME
from sselog.textfiles import read_text
from sselog.units import parse_duration, parse_size

STDOUT = Path("-")
CREDENTIALS = "credentials"
BUILT_IN_RULES = (CREDENTIALS, "secrets", "emails", "phones", "cards")
USUAL_TURN_KEYS = ("request_id", "correlation_id")
RATE_NAMES = (
    "input", "output", "cache_read", "cache_write", "cache_write_1h", "input_audio", "output_audio",
    "input_image", "output_image", "web_search", "request",
)  # fmt: skip

Check = Callable[[Any], Any]
RedactionRule = str | re.Pattern[str] | Callable[[str], str]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text")
    return value


def _name(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.-]{1,64}", value):
        raise ValueError("expected up to 64 letters, digits, dots, dashes or underscores")
    return value


def _path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise ValueError("expected a file's path")
    return Path(os.path.expanduser(value))


def _flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("expected true or false")
    return word in ("1", "true", "yes", "on")


def _count(value: object) -> int:
    if not str(value).strip().isdecimal():
        raise ValueError("expected a whole number")
    return int(str(value))


def _mapping(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("expected a mapping")
    return value


def _rule(value: Any) -> RedactionRule:
    if not (isinstance(value, re.Pattern) or callable(value) or value in BUILT_IN_RULES):
        raise ValueError(
            f"expected {', '.join(BUILT_IN_RULES)}, compiled patterns or callables "
            "(literal text goes in redact_identifiers)"
        )
    return value  # type: ignore[no-any-return]


def _pattern(value: Any) -> re.Pattern[str]:
    try:
        return value if isinstance(value, re.Pattern) else re.compile(_text(value))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None


def _at_least(least: float, check: Check) -> Check:
    def checked(value: object) -> Any:
        amount = check(value)
        if amount < least:
            raise ValueError(f"expected at least {least}")
        return amount

    return checked


def _one_of(*choices: str) -> Check:
    def checked(value: object) -> object:
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return value

    return checked


def _or_off(check: Check) -> Check:
    return lambda value: None if value in (None, 0, "0", "off", "none") else check(value)


def _list_of(check: Check, *, commas: bool = True) -> Check:
    def checked(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and commas:
            value = [part.strip() for part in value.split(",") if part.strip()]
        elif isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        return tuple(map(check, value if many else [value]))

    return checked


def _turn_keys(value: object) -> object:
    return () if value in (False, "off", "none") else _list_of(_name)(value)


def _rules(value: object) -> object:
    """Check the `redact` setting. Every list gets the credentials' rule; only "off" lacks it."""
    if value in (False, "off", "none", "false", "0"):
        return _Off()
    if isinstance(value, _Off):
        return value
    if value in (True, "all", "true", "on", "1"):
        value = BUILT_IN_RULES
    rules = _list_of(_rule)(value)
    return rules if CREDENTIALS in rules else (CREDENTIALS, *rules)


class _Off(tuple[()]):
    """No rules, in a form that stays so when the settings are checked again."""


def checked_prices(value: object) -> dict[str, dict[str, float]]:
    if isinstance(value, str):
        try:
            value = {} if value == "off" else json.loads(value)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"not JSON: {error}") from None
    if not isinstance(value, Mapping) or not all(key and isinstance(key, str) for key in value):
        raise ValueError('expected rates by model, as {"my-model": {"input": 1, "output": 4}}')
    return {model: _rates(model, rates) for model, rates in value.items()}


def _rates(model: str, rates: object) -> dict[str, float]:
    if not isinstance(rates, Mapping):
        raise ValueError(f"{model} needs a table of rates, with input and output")
    for name, rate in rates.items():
        if isinstance(rate, Mapping):  # TOML reads [prices.gpt-4.1] as a table within a table
            raise ValueError(f'a name with a dot needs quotes, as in [prices."{model}.{name}"]')
        if name not in RATE_NAMES:
            raise ValueError(f"{model} has the rate {name!r}; expected {', '.join(RATE_NAMES)}")
        is_number = isinstance(rate, Number) and not isinstance(rate, bool | complex)
        if not (is_number and rate == rate and 0 <= rate < 10**9):
            raise ValueError(f"{name} of {model} is not a number of dollars from 0 to a billion")
    if missing := [name for name in ("input", "output") if name not in rates]:
        raise ValueError(f"{model} needs {' and '.join(missing)}, in dollars per million tokens")
    return {name: float(rate) for name, rate in rates.items()}


def _setting(default: Any, check: Check, *, secret: bool = False) -> Any:
    make = default if callable(default) else lambda: default
    return field(default_factory=make, repr=not secret, metadata={"check": check})


def default_path() -> Path:
    """Return the log that is used when no setting names one."""
    import platformdirs  # slow to load, and a reader that is given its log may have no need

    try:
        return platformdirs.user_log_path("sselog", appauthor=False) / DEFAULT_NAME
    except RuntimeError:
        raise SettingError(
            "there is no home folder for the default log; give a path, or set SSELOG_PATH"
        ) from None


def users_own_file() -> Path:
    """Return the user's settings file, which applies in every folder.

    A user with no home folder, as in many containers, gets the null device, which has no settings.
    """
    import platformdirs

    try:
        return platformdirs.user_config_path("sselog", appauthor=False) / "sselog.toml"
    except RuntimeError:
        return Path(os.devnull)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A checked set of settings, described in docs/reference.md. `load` applies all sources."""

    path: Path = _setting(default_path, _path)
    ver: str = _setting("unknown", _text)
    events: tuple[str, ...] = _setting(("turn.",), _list_of(_text))
    sid_key: str = _setting("sid", _name)
    turn_key: tuple[str, ...] = _setting(USUAL_TURN_KEYS, _turn_keys)
    passthrough: bool = _setting(False, _flag)
    log_calls: bool = _setting(False, _flag)
    envelope: Literal["sselog", "codex"] = _setting("sselog", _one_of("sselog", "codex"))
    calls: Literal["all", "streams"] = _setting("all", _one_of("all", "streams"))
    requests: Literal["new", "full", "none"] = _setting("new", _one_of("new", "full", "none"))
    max_event_bytes: int = _setting(4 * 2**20, _at_least(512, parse_size))
    session_idle: float = _setting(86400.0, _at_least(0.001, parse_duration))
    max_sessions: int = _setting(10_000, _at_least(1, _count))
    prices: Mapping[str, Mapping[str, float]] = _setting(dict, checked_prices)

    durability: Literal["queue", "write", "fsync"] = _setting(
        "queue", _one_of("queue", "write", "fsync")
    )
    max_queue_bytes: int = _setting(64 * 2**20, _at_least(1, parse_size))
    overflow: Literal["drop", "block"] = _setting("drop", _one_of("drop", "block"))
    flush_timeout: float = _setting(5.0, parse_duration)
    handle_sigterm: bool = _setting(True, _flag)
    rotate_bytes: int | None = _setting(256 * 2**20, _or_off(_at_least(1, parse_size)))
    compress: bool = _setting(True, _flag)
    retention_age: float | None = _setting(None, _or_off(parse_duration))
    retention_bytes: int | None = _setting(None, _or_off(parse_size))

    content: Literal["full", "none"] = _setting("full", _one_of("full", "none"))
    redact: tuple[RedactionRule, ...] = _setting((CREDENTIALS,), _rules)
    redact_patterns: tuple[re.Pattern[str], ...] = _setting((), _list_of(_pattern, commas=False))
    redact_identifiers: tuple[str, ...] = _setting((), _list_of(_text), secret=True)
    tag_keys: tuple[str, ...] = _setting((), _list_of(_text))
    shape_log: Path | None = _setting(None, _or_off(_path))
    shape_log_max: int = _setting(2000, _at_least(1, _count))

    receipt_prefix: str = _setting("sselog", _name)
    transcript: Path | None = _setting(None, _or_off(_path))
    config: Mapping[str, Any] = _setting(dict, _mapping, secret=True)
    watch: tuple[Path, ...] = _setting((), _list_of(_path))

    def __post_init__(self) -> None:
        for name in _CHECKS:
            object.__setattr__(self, name, _checked(name, getattr(self, name), name))

    @property
    def names_its_turn_key(self) -> bool:
        return self.turn_key != USUAL_TURN_KEYS

    @property
    def masks_credentials(self) -> bool:
        return CREDENTIALS in self.redact

    @property
    def wider_rules(self) -> tuple[RedactionRule, ...]:
        """Those that hold a text back until it is whole, which masking credentials does not."""
        return (*(rule for rule in self.redact if rule != CREDENTIALS), *self.redact_patterns)

    @property
    def hides_text(self) -> bool:
        rules = self.wider_rules or self.redact_identifiers
        return bool(rules) or self.content == "none"

    @classmethod
    def load(cls, **arguments: Any) -> "Settings":
        """Take each setting from the first source that has it.

        The order is: arguments, SSELOG_* variables, the project's file, and the user's own file.
        """
        return resolve(arguments, os.environ).settings


_CHECKS: dict[str, Check] = {each.name: each.metadata["check"] for each in fields(Settings)}
_NOT_QUOTED = ("config", "redact", "redact_identifiers", "prices")  # in errors: secret, or long


class Resolved(NamedTuple):
    """The settings, and which source each came from."""

    settings: Settings
    file: Path
    file_is_required: bool
    from_file: frozenset[str]
    pinned: frozenset[str]  # set by an argument or a variable


def resolve(
    arguments: Mapping[str, Any],
    environ: Mapping[str, str],
    cwd: Path = Path(),
    users_file: Path | None = None,
) -> Resolved:
    """Return the settings that a process with these arguments, variables and folder runs with."""
    file, named = _file_of(environ, cwd)
    stored = {
        name: _anchored(_checked(name, value, f"{name} in {source}"), source.parent)
        for name, (value, source) in _stored(users_file or users_own_file(), file, named).items()
    }
    pinned: dict[str, Any] = {}
    for name in _CHECKS.keys() - {"config"}:  # SSELOG_CONFIG names the file
        variable = f"SSELOG_{name.upper()}"
        if value := environ.get(variable):
            pinned[name] = _anchored(_checked(name, value, variable), cwd)
    for name, value in arguments.items():
        if value is not None or name not in _CHECKS or name == "rotate_bytes":
            pinned[name] = _anchored(_checked(name, value, name), cwd)
    return Resolved(Settings(**stored | pinned), file, named, frozenset(stored), frozenset(pinned))


def load_prices() -> Mapping[str, Mapping[str, float]]:
    """Return the `prices` setting alone, so that a mistake in another one stops no reader."""
    if value := os.environ.get("SSELOG_PRICES"):
        return _checked("prices", value, "SSELOG_PRICES")  # type: ignore[no-any-return]
    file, named = _file_of(os.environ, Path())
    value, source = _stored(users_own_file(), file, named).get("prices", (None, file))
    return {} if value is None else _checked("prices", value, f"prices in {source}")


def _stored(users_file: Path, file: Path, is_required: bool) -> dict[str, tuple[Any, Path]]:
    """Return each setting of the two files, with the one that it is from. The project's wins."""
    return {
        name: (value, source)
        for source, required in ((users_file, False), (file, is_required))
        for name, value in _read_file(source, required=required).items()
        if value != ""
    }


def _file_of(environ: Mapping[str, str], cwd: Path) -> tuple[Path, bool]:
    """Return the project's settings file, and whether SSELOG_CONFIG has named it."""
    named = environ.get("SSELOG_CONFIG")
    return _anchored(Path(os.path.expanduser(named or "sselog.toml")), cwd), bool(named)


def _checked(name: str, value: object, origin: str) -> Any:
    if name not in _CHECKS:
        near = difflib.get_close_matches(name, _CHECKS, n=1)
        raise SettingError(f"unknown setting {origin}" + (f"; try {near[0]}" if near else ""))
    try:
        return _CHECKS[name](value)
    except ValueError as error:
        shown = "" if name in _NOT_QUOTED else f", got {value!r}"
        raise SettingError(f"bad setting {origin}: {error}{shown}") from None


def _anchored(value: Any, folder: Path) -> Any:
    """Make a setting's paths absolute at once, because the host may change directory later."""
    if type(value) is tuple:
        return tuple(_anchored(item, folder) for item in value)
    if not isinstance(value, Path) or value == STDOUT:
        return value
    try:
        return (folder / value).absolute()
    except FileNotFoundError:  # the current folder has been deleted
        return value


def _read_file(file: Path, *, required: bool) -> dict[str, Any]:
    if not required and not os.path.exists(file):
        return {}
    try:
        table = tomllib.loads(read_text(file))
    except OSError as error:
        raise SettingError(f"cannot read the settings file {file}: {error.strerror}") from None
    except ValueError as error:
        raise SettingError(f"the settings file {file} is not valid TOML: {error}") from None
    if isinstance(table.get("sselog"), dict):
        table |= table.pop("sselog")
    return table
