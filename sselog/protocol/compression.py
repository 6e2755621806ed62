"""Undoes a body's `Content-Encoding`, up to a limit.

Brotli and Zstandard are taken from the modules that are loaded already. A program that sends or
accepts such a body has loaded one, and the writer's thread must not import.
"""

import sys
import zlib
from collections.abc import Callable
from typing import Any

MAX_UNPACKED = 64 * 2**20
_PADDING = b"\0\r\n"  # which some servers put after the last frame

_Step = Callable[[bytes, int], bytes]  # gives what it can, and stops soon after so many bytes


class CannotUnpackError(ValueError):
    """A body cannot be unpacked. The message says why."""


class UnpacksTooLargeError(CannotUnpackError):
    """The body may be sound, but it passes the limit."""


class Unpacker:
    """Unpacks one body, whose chunks it must get in order."""

    def __init__(self, encoding: str) -> None:
        self._encoding, self._room = encoding.strip().lower(), MAX_UNPACKED
        self._step: _Step | None = None

    def feed(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        self._step = self._step or _step_for(self._encoding, chunk)
        try:
            unpacked = self._step(chunk, self._room + 1)
        except Exception:  # each library has errors of its own
            raise CannotUnpackError(f"it is not valid {self._encoding}") from None
        self._room -= len(unpacked)
        if self._room < 0:
            raise UnpacksTooLargeError(f"it unpacks to more than {MAX_UNPACKED >> 20} MiB")
        return unpacked


def _step_for(encoding: str, start: bytes) -> _Step:
    loaded = sys.modules.get
    if encoding in ("gzip", "x-gzip"):
        return _in_pieces(lambda: zlib.decompressobj(47), 2**13)
    if encoding == "deflate":
        has_header = start[0] & 15 == 8  # the first chunk may be only this byte
        return zlib.decompressobj(15 if has_header else -15).decompress
    if encoding == "br" and (brotli := loaded("brotli") or loaded("brotlicffi")):
        process = brotli.Decompressor().process
        return lambda chunk, most: process(chunk, output_buffer_limit=most)
    if encoding == "zstd" and (zstd := loaded("compression.zstd") or loaded("backports.zstd")):
        return _in_pieces(zstd.ZstdDecompressor, 256)
    if encoding == "zstd" and (zstandard := loaded("zstandard")):
        return _in_pieces(zstandard.ZstdDecompressor().decompressobj, 256)
    raise CannotUnpackError(f"this program has loaded no library that reads {encoding[:20]!r}")


def _in_pieces(new_frame: Callable[[], Any], size: int) -> _Step:
    """Return a step that unpacks frame after frame, `size` bytes at a time.

    Not every library takes a limit, but so many bytes give 8 MiB at most.
    """
    frame = new_frame()

    def step(chunk: bytes, most: int) -> bytes:
        nonlocal frame
        unpacked = bytearray()
        for at in range(0, len(chunk), size):
            piece = chunk[at : at + size]
            while (piece.strip(_PADDING) if frame.eof else piece) and len(unpacked) < most:
                frame = new_frame() if frame.eof else frame
                unpacked += frame.decompress(piece)
                piece = frame.unused_data if frame.eof else b""
        return bytes(unpacked)

    return step
