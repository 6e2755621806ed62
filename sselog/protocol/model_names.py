"""When two names are of one model. Prices, filters and totals all go by these rules."""

import re

_VERSION = re.compile(r"[-@:](?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d|latest)$")
_AZURES_FINE_TUNE = re.compile(r"(.+)\.ft-[\w-]+")
_VERSION_BEFORE_SIZE = re.compile(r"claude-([4-9](?:[.-]\d)?)-(opus|sonnet|haiku)")


def without_version(name: str) -> str:
    return _VERSION.sub("", name)


def family_of(model: str | None) -> str:
    """Return a model's name in lower case, without a gateway's prefix or a date."""
    return without_version((model or "").lower().rpartition("/")[2])


def names_of(model: str) -> list[str]:
    """Return the names under which a model may have a price, the most exact first."""
    whole = model.lower()
    bare = whole.rpartition("/")[2]
    return [whole, without_version(whole), bare, without_version(bare)]


def as_its_maker_spells_it(model: str) -> str:
    """Undo the spellings of Azure and OpenRouter. A gateway's prefix stays."""
    prefix, slash, name = model.lower().rpartition("/")
    name = name.replace("gpt-35-", "gpt-3.5-")
    name = _AZURES_FINE_TUNE.sub(r"ft:\1", name)
    name = _VERSION_BEFORE_SIZE.sub(r"claude-\2-\1", name)
    if name.startswith("claude-"):
        name = name.replace(".", "-")
    return prefix + slash + name
