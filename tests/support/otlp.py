"""An OTLP receiver on loopback, which decodes what the official exporter sends."""

import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ACCEPTED = (200, {}, b"")


class Receiver(HTTPServer):
    """`answer` gives the status, headers and body for a batch of spans."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.requests = [], []
        self.answer = lambda spans: ACCEPTED

    def take(self):
        spans, self.spans = self.spans, []
        return spans


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        spans = [
            _plain(span, each.resource)
            for each in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in each.scope_spans
            for span in scope.spans
        ]
        status, headers, content = answer = self.server.answer(spans)
        self.server.spans += spans if answer == ACCEPTED else []
        self.send_response(status)
        for name, value in (headers | {"content-length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def _plain(span, resource):
    return SimpleNamespace(
        name=span.name,
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex() or None,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        is_client=span.kind == span.SPAN_KIND_CLIENT,
        error=span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
        about=_attributes(span),
        events=[(event.name, _attributes(event)) for event in span.events],
        links=[(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
        resource=_attributes(resource),
    )


def _attributes(holder):
    return {each.key: _value(each.value) for each in holder.attributes}


def _value(any_value):
    value = getattr(any_value, kind := any_value.WhichOneof("value"))
    return list(map(_value, value.values)) if kind == "array_value" else value


@contextmanager
def otlp_receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
