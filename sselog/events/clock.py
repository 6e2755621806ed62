"""A record's `t`."""

import functools
import time


@functools.lru_cache(8)
def format_time(milliseconds: int, local: bool = False) -> str:
    second, millisecond = divmod(milliseconds, 1000)
    return f"{_format_second(second, local)}.{millisecond:03}{'' if local else 'Z'}"


@functools.lru_cache(8)
def _format_second(second: int, local: bool) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", (time.localtime if local else time.gmtime)(second))
