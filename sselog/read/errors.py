"""What can stop a reader."""

from sselog.errors import SselogError


class UnreadableLogError(SselogError, OSError):
    """The input is missing, cannot be opened or is no log."""


class UnknownIdError(SselogError, LookupError):
    """A shortened id fits several ids, or an id that must exist fits none."""
