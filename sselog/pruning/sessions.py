"""Lists a store's sessions from its raw lines, so that one with only damaged lines counts too."""

import re
from pathlib import Path

from sselog.format import REQUEST_PARTS, parse_json
from sselog.pruning.stores import Store
from sselog.sink.erase import STRING_VALUE
from sselog.sink.rewrite import lines_of, reading

_SID = re.compile(rb'"sid"' + STRING_VALUE)


def sessions_in(store: Store) -> set[str]:
    """Return their ids. Raise if a file is damaged, or packed in a way that cannot be written."""
    return set().union(*map(_sessions_in_file, store.files()))


def _sessions_in_file(path: Path) -> set[str]:
    quoted: set[bytes] = set()
    try:
        with reading(path) as file:
            for line in lines_of(file, path):
                quoted.update(_SID.findall(line))
    except FileNotFoundError:  # rotated just now
        pass
    return {parse_json(sid, "") for sid in quoted} - {REQUEST_PARTS}
