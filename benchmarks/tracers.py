"""The CPU that sselog's tap and four tracers each add to the same OpenAI SDK loop.

paced      20 streams at once, each of 200 events that come 20 ms apart.
no-wait    The same answers one after another, each sent in one piece.

Each tool has a process of its own, in which a traced client and a plain one take turns. All keep
the prompt and the answer. sselog writes every event to a file. The tracers make a span of each
call, which stays in memory, so their figures leave out encoding and sending it.
Figures are the median and range of the rounds.
"""

import asyncio
import gc
import json
import multiprocessing
import os
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import streams
import trials
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from trials import print_heading, print_row, spread

import sselog

GAPS = {"paced": 0.02, "no-wait": 0}
CALLS = 20
CHUNKS = streams.answer(streams.DIALECTS.index(streams.openai_chat))


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.send_header("connection", "close")
        self.end_headers()
        parts = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in CHUNKS]
        parts[-1] += b"0\r\n\r\n"
        gap = GAPS[self.path.split("/")[1]]
        for part in parts if gap else [b"".join(parts)]:
            time.sleep(gap)
            self.wfile.write(part)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = CALLS


@contextmanager
def provider():
    with Server(("127.0.0.1", 0), Provider) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()


# Each of these traces `client`. It gives a function that flushes, and one that counts the answers
# that were recorded whole. A tracer's own service is set to `url`, on loopback, and never called.


def with_sselog(client, url):
    def count():
        found = [stream for turn in sselog.turns("log.jsonl") for stream in turn.streams]
        stored = sum(1 for _ in sselog.read("log.jsonl", event="chat.completion.chunk"))
        assert stored == len(found) * (len(CHUNKS) - 1)  # [DONE] has another name
        return sum(stream.outcome == "complete" for stream in found)

    rec = sselog.Recorder("log.jsonl")
    rec.tap(client)
    return rec.flush, count


def with_logfire(client, url):
    import logfire

    exporter = InMemorySpanExporter()
    logfire.configure(
        send_to_logfire=False,
        console=False,
        fleet=False,
        additional_span_processors=[BatchSpanProcessor(exporter)],
        advanced=logfire.AdvancedOptions(base_url=url),
    )
    logfire.instrument_openai(client)
    return logfire.force_flush, lambda: _whole_answers(exporter)


def with_langfuse(client, url):
    import langfuse.openai  # importing it patches the SDK

    exporter = InMemorySpanExporter()
    tracer = langfuse.Langfuse(
        public_key="none", secret_key="none", base_url=url, span_exporter=exporter
    )
    return tracer.flush, lambda: _whole_answers(exporter)


def with_openinference(client, url):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _instrument(OpenAIInstrumentor())


def with_opentelemetry(client, url):
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    return _instrument(OpenAIInstrumentor())


def _instrument(instrumentor):
    exporter, tracer_provider = InMemorySpanExporter(), TracerProvider()
    tracer_provider.add_span_processor(BatchSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=tracer_provider)
    return tracer_provider.force_flush, lambda: _whole_answers(exporter)


def _whole_answers(exporter):
    events = (json.loads(chunk.removeprefix(b"data: ")) for chunk in CHUNKS[:-1])
    deltas = (choice["delta"] for event in events for choice in event["choices"])
    answer = _letters_of("".join(delta.get("content", "") for delta in deltas))
    kept = (json.dumps(dict(span.attributes)) for span in exporter.get_finished_spans())
    return sum(answer in _letters_of(text) for text in kept)


def _letters_of(text):
    """What stays the same, however a tracer escapes the text's quotes."""
    return "".join(filter(str.isalpha, text))


TRACERS = {
    "Logfire": with_logfire,
    "Langfuse": with_langfuse,
    "OpenInference": with_openinference,
    "OpenTelemetry": with_opentelemetry,
}


async def make_calls(create, gap):
    async def call(delay):
        await asyncio.sleep(delay)
        messages = [{"role": "user", "content": streams.PROMPT}]
        usage = {"include_usage": True}
        answer = await create(model="gpt-4o", messages=messages, stream=True, stream_options=usage)
        async for _ in answer:
            pass

    if gap:
        await asyncio.gather(*(call(gap * number / CALLS) for number in range(CALLS)))
    else:
        for _ in range(CALLS):
            await call(0)


def trial(tool, url, row, rounds):
    """Microseconds an event in each round, for the plain client and the traced one."""
    for name in list(os.environ):  # the developer's own collector gets nothing
        if name.startswith(("OTEL_", "LOGFIRE_", "LANGFUSE_")):
            del os.environ[name]

    def new_client():
        http = openai.DefaultAsyncHttpxClient(trust_env=False)
        return openai.AsyncOpenAI(base_url=f"{url}/{row}", api_key="none", http_client=http)

    # Some tracers patch the SDK's classes, so the plain client's methods are bound before that.
    plain, traced = new_client(), new_client()
    plain.request = plain.request
    create = {"plain": plain.chat.completions.create}
    flush, count_recorded = TRACERS.get(tool, with_sselog)(traced, url)
    create["traced"] = traced.chat.completions.create

    def measure(name, _):
        gc.collect()
        began = time.process_time()
        runner.run(make_calls(create[name], GAPS[row]))
        flush()
        return (time.process_time() - began) / CALLS / len(CHUNKS) * 1e6

    with asyncio.Runner() as runner:
        trials.alternate(create, 1, measure)  # loads what loads on first use
        results = trials.alternate(create, rounds, measure)
    recorded, made = count_recorded(), (rounds + 1) * CALLS
    assert recorded == made, f"{tool} recorded {recorded} of {made} answers"
    return results


def main():
    asked = trials.parser_for(__doc__, GAPS, rounds=7).parse_args()
    checkouts = trials.checkouts(asked.baseline) | dict.fromkeys(TRACERS, trials.THIS_CHECKOUT)
    with provider() as url:
        for row in asked.rows:
            print_heading(row, "the SDK alone, µs an event", "µs added", "share added")
            for tool, checkout in checkouts.items():
                results = trials.run(trial, tool, url, row, asked.rounds, checkout=checkout)
                plain = results["plain"]
                added = [cost - alone for cost, alone in zip(results["traced"], plain, strict=True)]
                shares = spread(trials.ratios(added, plain), ".0%")
                print_row(f"  {tool}", spread(plain, ".0f"), spread(added, ".1f"), shares)


if __name__ == "__main__":
    main()
