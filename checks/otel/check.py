"""Records an agent with sub-agents, sends its log to Phoenix, and holds Phoenix to the script.

python check.py BUILD_FOLDER
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import openai
import orchestra
from compare import SSELOG, report
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import sselog

PROJECT = "openinference.project.name"
ROLES = {"research": "researcher", "check": "checker"}
# Each span with the input and output tokens that Phoenix has added up for it and all below it.
DRAWN = """\
AGENT invoke_agent 7000 700
  LLM chat gpt-4o 1000 100
  LLM chat gpt-4o 1000 100
  TOOL execute_tool research 1000 100
    AGENT invoke_agent research 1000 100
      LLM chat gpt-4o 1000 100
  TOOL execute_tool research 1000 100
    AGENT invoke_agent research 1000 100
      LLM chat gpt-4o 1000 100
  TOOL execute_tool research 3000 300
    AGENT invoke_agent research 3000 300
      LLM chat gpt-4o 1000 100
      LLM chat gpt-4o 1000 100
      TOOL execute_tool check 1000 100
        AGENT invoke_agent check 1000 100
          LLM chat gpt-4o 1000 100
"""
TREE = DRAWN.splitlines()
IN_HOST = ["UNKNOWN GET /plan 7000 700", *(f"  {line}" for line in TREE)]
SPANS = """{ projects { edges { node { name spans(first: 500) { edges { node {
    name spanKind spanId parentId attributes
    cumulativeTokenCountPrompt cumulativeTokenCountCompletion
} } } } } } }"""

Span = dict[str, Any]
_open = build_opener(ProxyHandler({})).open


@contextmanager
def phoenix(build: Path, folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_WORKING_DIR": str(folder),
    }
    command = [build / "phoenix/bin/python", Path(__file__).with_name("phoenix_server.py"), "serve"]
    url, output = f"http://127.0.0.1:{port}", build / "phoenix.log"
    with (
        output.open("w") as log,
        subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(OSError), _open(f"{url}/healthz", timeout=5):
                    break
                time.sleep(0.5)
            else:
                sys.exit(f"Phoenix did not start; see {output}")
            yield url
        finally:
            server.terminate()


def work(client: openai.OpenAI, role: str, task: str) -> str:
    messages: Any = [{"role": "system", "content": role}, {"role": "user", "content": task}]
    while True:
        said = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
        if not said.tool_calls:
            return said.content
        messages.append(said.model_dump(exclude_none=True))
        for call in said.tool_calls:
            asked = json.loads(call.function.arguments)["input"]
            result = work(client, ROLES[call.function.name], asked)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def record(log: Path, receiver: str, project: str) -> None:
    """Two turns. The second runs inside a span of the program's own."""
    provider = TracerProvider(resource=Resource({PROJECT: project}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver}/v1/traces")))
    with orchestra.serve() as url, sselog.Recorder(log) as recorder, recorder.tap():
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="none-needed")
        with recorder.session(tags={"user_id": "u7"}):
            work(client, "planner", "Plan a trip to Lima")
            with provider.get_tracer("host").start_as_current_span("GET /plan"):
                work(client, "planner", "Plan a trip to Oslo")


def send(log: Path, receiver: str, project: str, *flags: str) -> None:
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver,
        "OTEL_RESOURCE_ATTRIBUTES": f"{PROJECT}={project}",
    }
    subprocess.run([*SSELOG, "otel", "--log", log, *flags], env=os.environ | settings, check=True)


def stored(receiver: str, project: str, count: int) -> list[Span]:
    """Phoenix stores spans a while after it has accepted them, in their order."""
    body, deadline = json.dumps({"query": SPANS}).encode(), time.monotonic() + 60
    while True:
        request = Request(f"{receiver}/graphql", body, {"content-type": "application/json"})
        with _open(request, timeout=60) as answer:
            projects = [each["node"] for each in json.load(answer)["data"]["projects"]["edges"]]
        spans = [e["node"] for p in projects if p["name"] == project for e in p["spans"]["edges"]]
        if len(spans) >= count or time.monotonic() > deadline:
            return spans
        time.sleep(0.5)


def trees(spans: list[Span], parent: str | None = None) -> list[list[str]]:
    found = []
    for span in (each for each in spans if each["parentId"] == parent):
        tokens = (span[f"cumulativeTokenCount{side}"] for side in ("Prompt", "Completion"))
        head = " ".join([span["spanKind"].upper(), span["name"], *(f"{n:.0f}" for n in tokens)])
        below = (f"  {line}" for tree in trees(spans, span["spanId"]) for line in tree)
        found.append([head, *below])
    return sorted(found)


def differences(spans: list[Span]) -> list[str]:
    found = trees(spans)
    if found == [TREE, IN_HOST] and len(spans) == len(TREE + IN_HOST):
        return []
    return [f"Phoenix has {len(spans)} spans:", *(line for tree in found for line in tree)]


def holding(spans: list[Span], *texts: str) -> int:
    return sum(any(text in span["attributes"] for text in texts) for span in spans)


def check(build: Path, folder: Path) -> bool:
    plain, with_text, count = folder / "plain.jsonl", folder / "text.jsonl", len(TREE + IN_HOST)
    with phoenix(build, folder) as url:
        record(plain, url, "plain")
        send(plain, url, "plain")
        first = stored(url, "plain", count)
        send(plain, url, "plain")
        record(with_text, url, "text")
        send(with_text, url, "text", "--content")
        said = stored(url, "text", count)
        again = stored(url, "plain", count)
    calls = [json.loads(span["attributes"]) for span in said if span["spanKind"] == "llm"]
    shown = sum({"input_messages", "output_messages"} <= call["llm"].keys() for call in calls)
    cases = {
        "the tree and its tokens, also in the host's trace": differences(first),
        "a second run adds nothing": differences(again),
        "tags": ["some spans lack the user"] * (holding(first, '"u7"') != count - 1),
        "no text by default": ["there is text"] * bool(holding(first, "Lima", "Oslo", "Done")),
        "messages with --content": differences(said) + [f"{shown} calls have them"] * (shown != 14),
    }
    return all([report(name, problems) for name, problems in cases.items()])  # noqa: C419


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not check(Path(sys.argv[1]), Path(scratch)))
