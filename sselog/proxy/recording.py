"""Feeds what is relayed to exchanges. No fault in that gets out, so none fails a request."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sselog.protocol.http import RawRequest
from sselog.protocol.summary import Ending
from sselog.taps.exchange import Exchange


class Hooks(NamedTuple):
    open_exchange: Callable[[RawRequest], Exchange]
    on_fault: Callable[[Exception], None]
    is_stopping: Callable[[], bool] = lambda: False  # whatever ends now, the proxy has cut


class Recording:
    """Records one proxied request and its response. Only the first ending counts."""

    def __init__(self, hooks: Hooks, request: RawRequest) -> None:
        self._on_fault, self._is_stopping = hooks.on_fault, hooks.is_stopping
        self._exchange: Exchange | None = None
        try:
            self._exchange = hooks.open_exchange(request)
        except Exception as error:
            self._on_fault(error)

    def insist(self) -> None:
        self._harmlessly(lambda exchange: exchange.insist())

    def response(self, status: int, headers: Mapping[str, str]) -> None:
        def begin(exchange: Exchange) -> None:
            if exchange.response(status, headers):
                exchange.comes_undecoded()
            else:
                self._exchange = None

        self._harmlessly(begin)

    def data(self, chunk: bytes) -> None:
        self._harmlessly(lambda exchange: exchange.data(chunk))

    def end(self, how: Ending, cause: str | None = None) -> None:
        if how != "eof":
            self._note_if_stopping()
        self._harmlessly(lambda exchange: exchange.end(how, cause))
        self._exchange = None

    def fail(self, error: BaseException) -> None:
        self._note_if_stopping()
        self._harmlessly(lambda exchange: exchange.fail(error))
        self._exchange = None

    def _note_if_stopping(self) -> None:
        if self._is_stopping():
            self._harmlessly(lambda exchange: exchange.lose_sight("the proxy was stopped"))

    def _harmlessly(self, step: Callable[[Exchange], None]) -> None:
        if self._exchange is not None:
            try:
                step(self._exchange)
            except Exception as error:
                self._on_fault(error)
