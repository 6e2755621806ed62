"""What can stop a reader. Programs import these from here as well as from `sselog.errors`."""

from sselog.errors import SselogError, UnknownIdError, UnreadableLogError

__all__ = ["SselogError", "UnknownIdError", "UnreadableLogError"]
