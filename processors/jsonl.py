from structlog.typing import EventDict

from sselog.events.values import to_json


class JSONLRenderer:
    """Renders any event dict as one line of JSON. No value makes it raise.

    Pass ``as_bytes=True`` for structlog's `BytesLogger`.
    """

    def __init__(self, *, as_bytes: bool = False) -> None:
        self._as_bytes = as_bytes

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> str | bytes:
        line = to_json(event_dict)
        return line if self._as_bytes else line.decode()
