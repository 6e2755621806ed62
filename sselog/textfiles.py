"""Reads a small text file however an editor saved it."""

import codecs
import re
from pathlib import Path

from sselog.units import format_size


def read_text(path: Path, limit: int = 16 * 2**20) -> str:
    """UTF-8, or UTF-16 with its mark, with any line ends as LF. Raises OSError or ValueError."""
    with open(path, "rb") as file:
        raw = file.read(limit + 1)
    if len(raw) > limit:
        raise ValueError(f"it is larger than {format_size(limit)}")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.sub(r"\r\n?", "\n", raw.decode("utf-16" if wide else "utf-8-sig"))
