"""How side features follow a recording."""

from sselog.protocol.http import RawRequest


class Observer:
    """Override what you need. The first two run in the drain, so they must be quick."""

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        """A tapped request with a body has had its response, or has failed. It may be no stream."""

    def turn_ended(self) -> None:
        """The agent has logged the end of a turn."""

    def keep_house(self) -> None:
        """Once a second, on the writer's thread."""

    def flush(self, timeout: float) -> None:
        """The host waits for what is in hand."""

    def finish(self) -> None:
        """The last chance to record something, at close or exit."""

    def after_last_write(self) -> None:
        """At close or exit."""

    def after_fork(self) -> None:
        """In the child."""
