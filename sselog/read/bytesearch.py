"""Finds bytes in bytes as fast as this system can.

glibc's `strstr` uses vector instructions, and for a short needle it is ten times as fast as
`bytes.find`. Other C libraries' is not, so they get `bytes.find`.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator


def _glibc_strstr() -> Callable[[int, bytes], int | None] | None:
    if sys.platform != "linux" or not hasattr(libc := ctypes.PyDLL(None), "gnu_get_libc_version"):
        return None
    libc.strstr.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
    libc.strstr.restype = ctypes.c_void_p
    return libc.strstr


_strstr = _glibc_strstr()
_WORTH_A_FOREIGN_CALL = 4096


def lines_with(needles: Iterable[bytes], text: bytes) -> dict[int, int]:
    """The start and end of each line of `text` that holds a needle, in no order."""
    find = text.find
    # C takes a NUL for the end of the text. Python keeps one after the last byte.
    if _strstr and len(text) >= _WORTH_A_FOREIGN_CALL and 0 not in text:
        strstr, base = _strstr, ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value or 0

        def find(needle: bytes, start: int) -> int:  # type: ignore[misc]
            return (strstr(base + start, needle) or base - 1) - base

    return dict(span for needle in needles for span in _spans(find, needle, text))


def _spans(
    find: Callable[[bytes, int], int], needle: bytes, text: bytes
) -> Iterator[tuple[int, int]]:
    end = 0
    while end < len(text) and (at := find(needle, end)) >= 0:
        end = text.find(b"\n", at) + 1 or len(text)
        yield text.rfind(b"\n", 0, at) + 1, end
