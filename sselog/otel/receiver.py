"""Sends spans in batches through the official SDK, which the `OTEL_*` variables configure.

Its batch processor would drop spans when its queue is full and tell nobody of a failure, so each
batch goes straight to the exporter, and is tried again until the timeout.
"""

import logging
import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, cast

import requests
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from sselog.errors import SettingError, SselogError
from sselog.otel.span import Span, Trace
from sselog.read.bounded import BoundedDict

_MOST_SPANS, _MOST_BYTES = 512, 2**20  # in a batch
_MOST_REFUSED_IN_A_ROW = 20
_BLAMES_THE_BATCH = (400, 413, 422)
_IS_BUSY = (429, 502, 503, 504)
_USUAL_TIMEOUT, _LONGEST_PAUSE = 10, 60  # seconds
_EPOCH = datetime.fromtimestamp(0, UTC)

_Answer = requests.Response | Exception | None


class Receiver:
    """Where the spans go. It counts them, and sends none twice that it still remembers."""

    def __init__(self) -> None:
        protocol = _setting("PROTOCOL") or "http/protobuf"
        if protocol != "http/protobuf":
            raise SettingError(
                f"bad OTEL_EXPORTER_OTLP_PROTOCOL: expected http/protobuf, got {protocol!r}; "
                "a receiver that takes gRPC on port 4317 usually takes this on 4318"
            )
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            raise SettingError("OTEL_SDK_DISABLED is true, so nothing can be sent")
        self.address = address_of(_setting("ENDPOINT") or "http://localhost:4318")
        self.turns = self.sent = self.refused = 0
        self.why_refused = ""
        self._refused_in_a_row = self._bytes = 0
        self._batch: list[ReadableSpan] = []
        self._seen: BoundedDict[tuple[int, int], None] = BoundedDict()
        self._ids, self._session = _GivenIds(), _WatchedSession()
        try:
            self._patience = float(_setting("TIMEOUT") or _USUAL_TIMEOUT)
            self._exporter = OTLPSpanExporter(session=self._session)
            provider = TracerProvider(ALWAYS_ON, _resource(), False, id_generator=self._ids)
        except ValueError as error:
            raise SettingError(f"bad OTEL_ variable: {error}") from None
        self._tracer = provider.get_tracer("sselog", version("sselog"))
        # The errors here say what it would log, in one line.
        logging.getLogger(OTLPSpanExporter.__module__).setLevel(logging.CRITICAL)

    def add(self, trace: Trace) -> None:
        # A turn that was sent before its first call may since have joined the host's trace.
        spans = trace.root.walk(trace.parent)
        fresh = [each for each in spans if (trace.id, each[0].id) not in self._seen]
        self.turns += bool(fresh)
        for span, parent in fresh:
            self._seen[trace.id, span.id] = None
            self._batch.append(self._finished(span, trace.id, parent))
            self._bytes += sum(len(each) for each in span.attributes.values() if type(each) is str)
            if len(self._batch) >= _MOST_SPANS or self._bytes >= _MOST_BYTES:
                self.flush()

    def flush(self) -> None:
        batch, self._batch, self._bytes = self._batch, [], 0
        if batch:
            self._send(batch)

    def close(self) -> None:
        self._session.close()

    def _send(self, batch: list[ReadableSpan]) -> None:
        """Send a batch. A refused one is halved, so that one bad span does not cost the rest."""
        is_sent, answer = self._export(batch)
        # The exporter takes a redirect or a login page for success.
        if isinstance(answer, requests.Response) and is_sent and _is_a_receipt(answer):
            self._count(len(batch), answer)
            return
        why = _describe(answer)
        if answer is None or getattr(answer, "status_code", None) in _BLAMES_THE_BATCH:
            if half := len(batch) // 2:
                self._send(batch[:half])
                self._send(batch[half:])
                return
            self.refused, self.why_refused = self.refused + 1, why
            self._refused_in_a_row += 1
            if self._refused_in_a_row < _MOST_REFUSED_IN_A_ROW:
                return
        raise SselogError(f"cannot send to {self.address}: {why}")

    def _export(self, batch: list[ReadableSpan]) -> tuple[bool, _Answer]:
        """Export a batch until the patience runs out, which the exporter alone would not do.

        That gives up after six tries, or at once if it is asked for a long pause.
        """
        deadline = time.monotonic() + self._patience
        while True:
            self._session.last = None
            is_sent = self._exporter.export(batch) is SpanExportResult.SUCCESS
            answer = cast(_Answer, self._session.last)
            left = deadline - time.monotonic()
            if is_sent or left <= 0 or not _is_temporary(answer):
                return is_sent, answer
            pause = _pause_asked_for(answer) or min(left, 1)
            if pause > max(left, _LONGEST_PAUSE):
                return False, answer
            time.sleep(pause)

    def _count(self, spans: int, answer: requests.Response) -> None:
        receipt = ExportTraceServiceResponse()
        with suppress(DecodeError):
            receipt.ParseFromString(answer.content)
        if refused := max(0, min(spans, receipt.partial_success.rejected_spans)):
            self.why_refused = receipt.partial_success.error_message or "it gave no reason"
        self.sent, self.refused = self.sent + spans - refused, self.refused + refused
        self._refused_in_a_row = 0

    def _finished(self, span: Span, trace_id: int, parent: int | None) -> ReadableSpan:
        self._ids.trace_id, self._ids.span_id = trace_id, span.id
        context = Context()
        if parent:
            above = api.NonRecordingSpan(_context(trace_id, parent))
            context = api.set_span_in_context(above, context)
        made = self._tracer.start_span(
            _encodable(span.name),
            context,
            api.SpanKind.CLIENT if span.is_client else api.SpanKind.INTERNAL,
            _attributes(span.attributes),
            [api.Link(_context(span.link.trace_id, span.link.span_id))] if span.link else (),
            _nanoseconds(span.start),
        )
        for name, moment, attributes in span.events:
            made.add_event(name, _attributes(attributes), _nanoseconds(moment))
        if span.failure:
            made.set_status(api.StatusCode.ERROR, _encodable(span.failure))
        made.end(_nanoseconds(span.end))
        return cast(ReadableSpan, made)


class _GivenIds(IdGenerator):
    """Makes the SDK use the ids that sselog has chosen for the next span."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class _WatchedSession(requests.Session):
    """Keeps how the last request ended, which the exporter does not tell."""

    last: _Answer = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        try:
            self.last = response = super().request(*arguments, **options)
        except Exception as error:
            self.last = error
            raise
        return response


def address_of(endpoint: str) -> str:
    """Return an endpoint without what may be a credential, to show it in messages."""
    return re.sub(r"[^/]*@|[?#].*", "", endpoint)


def _setting(name: str) -> str:
    given = (os.environ.get(f"OTEL_EXPORTER_OTLP_{scope}{name}") for scope in ("TRACES_", ""))
    return next(filter(None, given), "").strip()


def _resource() -> Resource:
    resource = Resource.create()
    is_named = not str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource if is_named else resource.merge(Resource({SERVICE_NAME: "sselog"}))


def _is_a_receipt(answer: requests.Response) -> bool:
    is_a_page = answer.content and "html" in answer.headers.get("content-type", "")
    return answer.status_code < 300 and not is_a_page


def _is_temporary(answer: _Answer) -> bool:
    """Return whether the receiver is only busy or out of reach."""
    if isinstance(answer, requests.Response):
        return answer.status_code in _IS_BUSY
    is_untrusted = isinstance(answer, requests.exceptions.SSLError)
    return isinstance(answer, requests.ConnectionError) and not is_untrusted


def _pause_asked_for(answer: _Answer) -> float:
    if isinstance(answer, requests.Response):
        with suppress(InvalidHeader):
            return Retry().parse_retry_after(answer.headers.get("retry-after", "0"))
    return 0


def _describe(answer: _Answer) -> str:
    if answer is None:
        return "the exporter could not make a request of them"
    if isinstance(answer, requests.Response):
        status = f"it answered {answer.status_code} {answer.reason}"
        if "html" in answer.headers.get("content-type", ""):
            return f"{status} with a web page"
        quoted_text = " ".join(re.findall(r"[ -~]{4,}", answer.content[:300].decode("latin-1")))
        return f"{status}: {quoted_text}" if quoted_text else status
    if isinstance(answer, requests.Timeout):
        return "it did not answer within OTEL_EXPORTER_OTLP_TIMEOUT"
    if isinstance(answer, requests.RequestException) and isinstance(answer, ValueError):
        return f"the endpoint or a header is not valid ({type(answer).__name__})"  # it quotes them
    cause: BaseException = answer
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return getattr(cause, "strerror", None) or str(cause)


def _context(trace_id: int, span_id: int) -> api.SpanContext:
    return api.SpanContext(trace_id, span_id, False, api.TraceFlags(api.TraceFlags.SAMPLED))


def _attributes(given: dict[str, Any]) -> dict[str, Any]:
    return {_encodable(key): _encodable(each) for key, each in given.items() if each is not None}


def _encodable(value: Any) -> Any:
    """Return a value that Protobuf takes, with no lone surrogate and no integer past 64 bits."""
    if isinstance(value, list):
        return [_encodable(each) for each in value]
    if type(value) is int:
        return min(value, 2**63 - 1)
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _nanoseconds(moment: datetime) -> int:
    return max(1, min((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 2**63 - 1))
