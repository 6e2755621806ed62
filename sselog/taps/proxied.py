"""Which requests a tap leaves to the proxy of `sselog run`, so that no log has them twice."""

import os
from pathlib import Path

_VARIABLE = "_SSELOG_PROXY"
URL, _, _LOG = os.environ.get(_VARIABLE, "").partition(" ")


def announcement(address: str, log: Path) -> dict[str, str]:
    """For the environment of the proxy's children."""
    return {_VARIABLE: f"{address}/ {log}"}


def is_recorded_there(url: str, log: Path) -> bool:
    return url.startswith(URL) and str(log) == _LOG
