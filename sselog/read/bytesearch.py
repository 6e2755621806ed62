"""Finds bytes in bytes as fast as this system can.

glibc's `strstr` uses vector instructions, and for a short needle it is ten times as fast as
`bytes.find`. Other C libraries' is not, so they get `bytes.find`.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable


def _glibc_strstr() -> Callable[[int, bytes], int | None] | None:
    if sys.platform != "linux" or not hasattr(libc := ctypes.PyDLL(None), "gnu_get_libc_version"):
        return None
    libc.strstr.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
    libc.strstr.restype = ctypes.c_void_p
    return libc.strstr


_strstr = _glibc_strstr()
_WORTH_A_FOREIGN_CALL = 4096


def lines_with(needles: Iterable[bytes], text: bytes) -> list[bytes]:
    """The lines of `text` that hold any of the needles, in their order."""
    find, ends = _finder(text), {}
    for needle in needles:
        end = 0
        while (at := find(needle, end)) >= 0:
            end = text.find(b"\n", at) + 1 or len(text)
            ends[text.rfind(b"\n", 0, at) + 1] = end
    return [text[start : ends[start]] for start in sorted(ends)]


def _finder(text: bytes) -> Callable[[bytes, int], int]:
    """Like `text.find`, for as long as the caller keeps `text` alive."""
    # C takes a NUL for the end of the text. Python keeps one after the last byte.
    if not _strstr or len(text) < _WORTH_A_FOREIGN_CALL or 0 in text:
        return text.find
    strstr, base = _strstr, ctypes.c_void_p.from_buffer(ctypes.c_char_p(text)).value or 0
    return lambda needle, start: (strstr(base + start, needle) or base - 1) - base
