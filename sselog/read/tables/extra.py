"""The check for the libraries that tables need."""

from importlib.util import find_spec

from sselog.errors import MissingExtraError


def require(*libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        remedy = 'in sselog\'s source folder, run: pip install ".[query]"'
        raise MissingExtraError(f"this needs {' and '.join(missing)}; {remedy}")
