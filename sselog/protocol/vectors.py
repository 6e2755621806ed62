"""Takes the vectors out of an embeddings response, packs them, and puts them back.

The stored body has a size marker in the place of each vector. The vectors follow in the same order,
each as a text in one of three forms, none of which loses a digit:

- `base64:DATA`: the provider sent the text DATA.
- `float32:DATA`: DATA is the base64 of the numbers as little-endian 32-bit floats.
- `zlib:DATA`: DATA is the base64 of the compressed JSON array. Most providers round their numbers
  to a few decimals, and no 32-bit float is equal to such a number.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from sselog.format import HIDDEN_MARKER, hidden_marker
from sselog.protocol.dialects.base import as_text

ECHOED_TEXTS = "texts"  # Cohere sends back what it has embedded.

_BASE64_KEYS = ("embedding", "base64")
_BIT_KEYS = ("binary", "ubinary")  # Each of their numbers holds eight dimensions.
_NUMBERS = (float, int, type(None))  # NaN is read as null.
_CHARACTERS_OF_NUMBERS = b"[]0123456789,.-+enul"
_DEEPEST = 8
_LONGEST_UNPACKED = 64 * 2**20


class Vector(NamedTuple):
    """One vector of a response."""

    sent: str | bytes  # the provider's base64, or else the array as JSON
    numbers: list[Any] | None
    dimensions: int


def without_vectors(body: Any) -> tuple[Any, list[Vector]]:
    """Return the body with a marker for each vector and embedded text, and the vectors."""
    vectors: list[Vector] = []

    def hide(value: Any, key: str, depth: int) -> Any:
        if vector := _as_vector(value, key):
            vectors.append(vector)
            return hidden_marker(len(vector.sent))
        if depth > _DEEPEST:
            return value
        if isinstance(value, dict):
            return {name: hide(member, name, depth + 1) for name, member in value.items()}
        if not isinstance(value, list):
            return value
        if depth == 1 and key == ECHOED_TEXTS:
            return [hidden_marker(len(as_text(text).encode())) for text in value]
        return [hide(item, key, depth + 1) for item in value]

    return hide(body, "", 0), vectors


def _as_vector(value: Any, key: str) -> Vector | None:
    if value and isinstance(value, str) and key in _BASE64_KEYS:
        return Vector(value, None, len(value.rstrip("=")) * 3 // 4 // 4)  # of 32-bit floats
    is_array = isinstance(value, list) and key not in ("shape", ECHOED_TEXTS)
    if value and is_array and all(type(item) in _NUMBERS for item in value[:4]):
        return Vector(orjson.dumps(value), value, len(value) * (8 if key in _BIT_KEYS else 1))
    return None


def packed_in_batches(vectors: Iterable[Vector], room: int) -> Iterator[list[str]]:
    """Yield the packed vectors, as many at a time as fit in `room` bytes."""
    batch: list[str] = []
    used = 0
    for text in filter(None, map(_packed, vectors)):
        size = len(text) + len(r"\"\",")
        if batch and used + size > room:
            yield batch
            batch, used = [], 0
        batch.append(text)
        used += size
    if batch:
        yield batch


def _packed(vector: Vector) -> str | None:
    """Pack a vector, or return None if it holds more than numbers. No mask sees inside it."""
    if isinstance(vector.sent, str):
        try:
            base64.b64decode(vector.sent, validate=True)
        except ValueError:
            return None
        return f"base64:{vector.sent}"
    if vector.sent.translate(None, _CHARACTERS_OF_NUMBERS):
        return None
    if floats := _as_float32(vector):
        return f"float32:{base64.b64encode(floats).decode()}"
    # Digits hardly repeat, so a search for repeats would only take time.
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return f"zlib:{base64.b64encode(packer.compress(vector.sent) + packer.flush()).decode()}"


def _as_float32(vector: Vector) -> bytes | None:
    """Pack a vector as 32-bit floats, or return None unless the same JSON would come back."""
    numbers = vector.numbers or []
    layout = f"<{len(numbers)}f"
    try:
        floats = struct.pack(layout, *numbers)
    except (struct.error, OverflowError):
        return None
    again = list(struct.unpack(layout, floats))
    return floats if again == numbers and orjson.dumps(again) == vector.sent else None


def with_vectors(body: Any, packed: list[str]) -> Any:
    """Return the body with its vectors again. Raise ValueError if one is missing or damaged."""
    waiting = iter(packed)

    def restore(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: restore(member, name) for name, member in value.items()}
        if isinstance(value, list) and key != ECHOED_TEXTS:
            return [restore(item, key) for item in value]
        if isinstance(value, str) and HIDDEN_MARKER.fullmatch(value):
            return _unpacked(next(waiting, ""))
        return value

    return restore(body, "")


def _unpacked(text: str) -> Any:
    form, _, data = text.partition(":")
    try:
        content = base64.b64decode(data, validate=True)
        match form:
            case "base64":
                return data
            case "float32":
                return struct.unpack(f"<{len(content) // 4}f", content)
            case "zlib":
                return orjson.loads(zlib.decompressobj().decompress(content, _LONGEST_UNPACKED))
    except (struct.error, zlib.error) as error:
        raise ValueError("a vector is damaged") from error
    raise ValueError("a vector is missing")
