"""How side features follow a recording."""

from sselog.protocol.http import RawRequest
from sselog.sink.writer import Owner


class Observer(Owner):
    """Override what you need, here or of `Owner`. The first two run in the drain."""

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        """A tapped request with a body has had its response, or has failed. It may be no stream."""

    def turn_ended(self) -> None:
        """The agent has logged the end of a turn."""

    def flush(self, timeout: float) -> None:
        """The host waits for what is in hand."""
