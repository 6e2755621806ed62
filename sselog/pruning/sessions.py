"""Lists a store's sessions from its raw lines, so that one with only damaged lines counts too."""

import codecs
import re
from pathlib import Path

from sselog.errors import SselogError
from sselog.format import REQUEST_PARTS, parse_json
from sselog.pruning.stores import Store
from sselog.sink.erase import STRING_VALUE
from sselog.sink.rewrite import lines_of, reading

_SID = re.compile(rb'"sid"' + STRING_VALUE)


def sessions_in(store: Store) -> set[str]:
    """Return their ids. Raise if a file can be read, but not rewritten line by line."""
    return set().union(*map(_sessions_in_file, store.files()))


def _sessions_in_file(path: Path) -> set[str]:
    quoted: set[bytes] = set()
    whole = foreign = 0
    try:
        with reading(path) as file:
            for line in lines_of(file, path):
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                found = _SID.findall(text) if text.startswith(b"{") else []
                if found:
                    whole += 1
                    quoted.update(found)
                    foreign += 2 * (b"}\r{" in text)
                elif text and not text.startswith(b'{"'):
                    foreign += 1
    except FileNotFoundError:  # rotated just now
        pass
    if foreign > whole:
        raise SselogError(f"{path} is not UTF-8 with one record a line, so it was left as it is")
    return {parse_json(sid, "") for sid in quoted} - {REQUEST_PARTS}
