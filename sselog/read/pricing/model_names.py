"""When two names are of one model."""

import re

_VERSION = re.compile(r"[-@:](?:\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d|latest)$")


def without_version(name: str) -> str:
    return _VERSION.sub("", name)


def family_of(model: str | None) -> str:
    """Its name in lower case, without a gateway's prefix or a date."""
    return without_version((model or "").lower().rpartition("/")[2])
