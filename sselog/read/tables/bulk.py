"""Parses many lines at once with Arrow's JSON reader.

That reader is stricter than ours in some ways and laxer in others. So it gets only lines in
sselog's own envelope, and its result is used only where ours is sure to be the same.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from sselog.format import KEYS
from sselog.read.tables.columns import EVENTS, INTEGER, TEXT, TIME

_METADATA = pa.struct(
    {"turn_id": TEXT, "ver": TEXT, "pid": INTEGER, "cwd": TEXT, "user_msg_hash": TEXT}
)
_STORED = dict.fromkeys(KEYS, TEXT) | {"metadata": _METADATA, "data_count": INTEGER}
_OPTIONS = pyarrow.json.ParseOptions(
    explicit_schema=pa.schema(_STORED), unexpected_field_behavior="error"
)
_REQUIRED = ("event", "t", "line", "sid", "turn_id")
_OWN_TIME = r"^[1-9]\d{3}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d\.\d{3}Z$"
_PREFIX = "data: "


def parse_in_bulk(text: bytes) -> pa.Table | None:
    """The events of these lines, or None if they have to be read one by one."""
    if not (lines := _count_object_lines(text)):
        return None
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
    try:
        stored = pyarrow.json.read_json(pa.BufferReader(text), whole, _OPTIONS)
        stored.validate(full=True)  # for UTF-8
        return _events(stored) if stored.num_rows == lines else None
    except pa.ArrowInvalid:
        return None


def _count_object_lines(text: bytes) -> int:
    """0 unless each line starts with `{` and ends with `}`. Then no JSON value spans two."""
    if not (text.startswith(b"{") and text.endswith(b"\n")):
        return 0
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    last = ends - 1 - (codes[ends - 1] == ord("\r"))
    are_objects = (codes[last] == ord("}")).all() and (codes[ends[:-1] + 1] == ord("{")).all()
    return len(ends) if are_objects else 0


def _events(stored: pa.Table) -> pa.Table | None:
    flat = stored.flatten()
    columns = {name.removeprefix("metadata."): flat[name] for name in flat.column_names}
    if any(columns[name].null_count for name in _REQUIRED):
        return None
    is_usual = pc.and_(
        pc.match_substring_regex(columns["t"], _OWN_TIME), pc.starts_with(columns["line"], _PREFIX)
    )
    if not pc.all(is_usual).as_py():
        return None
    for name in ("ver", "cwd", "user_msg_hash"):
        if pc.any(is_empty := pc.equal(pc.binary_length(columns[name]), 0)).as_py():
            columns[name] = pc.if_else(is_empty, None, columns[name])
    columns["t"] = columns["t"].cast(TIME)
    data = pc.binary_replace_slice(columns["line"], 0, len(_PREFIX), "")
    if _may_have_newline(data):
        data = pc.replace_substring(data, "\n" + _PREFIX, "\n")
    columns["data"] = data
    return pa.table([columns[name] for name in EVENTS.names], schema=EVENTS)


def _may_have_newline(texts: pa.ChunkedArray) -> bool:
    """Many times quicker than Arrow's search through each string."""
    contents = (chunk.buffers()[2] for chunk in texts.chunks)
    return any((np.frombuffer(each, np.uint8) == ord("\n")).any() for each in contents if each)
