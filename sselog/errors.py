"""Errors that name their cause in one line. The command line prints them and exits with 2."""


class SselogError(Exception):
    """The base of every error that sselog raises on purpose."""


class SettingError(SselogError, ValueError):
    """A setting or an argument has a value that cannot be used."""


class UnwritableLogError(SselogError, OSError):
    """The log cannot be created or appended to."""


class AlreadyInstalledError(SselogError, RuntimeError):
    """`install` was called while an earlier recorder was still open."""


class DivergenceError(SselogError):
    """Under replay, a request has no recording, or one that cannot be replayed faithfully."""


class UnreadableLogError(SselogError, OSError):
    """The input is missing, cannot be opened or is no log."""


class UnknownIdError(SselogError, LookupError):
    """A shortened id fits several ids, or an id that must exist fits none."""


class NotStoredError(SselogError, LookupError):
    """The log has the stream, but not the request that caused it."""


class QueryError(SselogError):
    """DuckDB has refused a query, or could not finish it."""


class UnwritableReportError(SselogError):
    """The page cannot, or must not, be written where it was asked for."""


class MissingExtraError(SselogError, ImportError):
    """A feature needs a library that is not installed."""
