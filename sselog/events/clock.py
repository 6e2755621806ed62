"""A record's `t`."""

import functools
import time

_MILLISECONDS = [f".{number:03}" for number in range(1000)]


def format_time(now: float, local: bool = False) -> str:
    second, millisecond = divmod(int(now * 1000), 1000)
    return f"{_format_second(second, local)}{_MILLISECONDS[millisecond]}{'' if local else 'Z'}"


@functools.lru_cache(8)
def _format_second(second: int, local: bool) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", (time.localtime if local else time.gmtime)(second))
