"""Takes a program's own lines out of what Docker and Kubernetes make of its output.

Both wrap each line, and cut a long one into parts:

    {"log": "TEXT\\n", "stream": "stdout", "time": "..."}    Docker: only the last part ends in LF
    2026-03-01T09:00:00.000Z stdout F TEXT                   CRI: each part but the last has P
"""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO

from sselog.format import parse_json, well_formed

_CRI = re.compile(rb"\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF])\S* ?([^\n]*)")
_DOCKER = re.compile(rb'\{"log": ?"')


def is_from_a_container(head: bytes) -> bool:
    return bool(_DOCKER.match(head) or _CRI.match(head))


def standard_output(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield what the program wrote there. Each block has whole lines of the container's log."""
    for block in blocks:
        yield b"".join(map(_text_in, BytesIO(block)))


def _text_in(line: bytes) -> bytes:
    if cri := _CRI.match(line):
        stream, flag, text = cri.groups()
        return b"" if stream == b"stderr" else text.rstrip(b"\r") + (b"\n" if flag == b"F" else b"")
    entry = parse_json(line)
    if not (isinstance(entry, dict) and isinstance(entry.get("log"), str)):
        return line  # It will count as damaged.
    return b"" if entry.get("stream") == "stderr" else well_formed(entry["log"]).encode()
