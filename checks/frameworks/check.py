"""Runs each program under `sselog run`, and holds its log to the server's and its own account.

python check.py BUILD_FOLDER [PREFIX...]
"""

import json
import os
import subprocess
import sys
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any, NamedTuple

import backend
import mcp_server
import orchestra
import provider
from compare import SSELOG, differences, report

import sselog

PROGRAMS = Path(__file__).parent / "programs"
PACKAGES = (
    "pydantic-ai-slim", "openai-agents", "langchain-openai", "langgraph", "google-genai", "mcp",
)  # fmt: skip
# Gemini's clients wrap what a tool returns in an object.
RESULT_KEYS = {"google_genai": "result", "pydantic_ai": "return_value", "litellm": "content"}
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Case(NamedTuple):
    program: str
    mode: str
    with_aiohttp: bool = False
    streamed: bool = True

    @property
    def name(self) -> str:
        suffix = "-aiohttp" * self.with_aiohttp + "-unstreamed" * (not self.streamed)
        return f"{self.program}-{self.mode}{suffix}"


AGENTS = [
    *(Case("pydantic_ai", api) for api in ("chat", "responses", "messages", "gemini")),
    *(Case("openai_agents", api) for api in ("chat", "responses", "stored-responses")),
    *(Case("langchain", api) for api in ("chat", "responses")),
    Case("google_genai", "sync"),
    Case("google_genai", "async"),
    Case("google_genai", "async", with_aiohttp=True),
    Case("google_genai", "async-own-client", with_aiohttp=True),
    *(
        Case("litellm", f"{provider}-{way}")
        for provider in ("openai", "anthropic", "gemini")
        for way in ("sync", "async")
    ),
    *(Case("orchestrator", framework) for framework in ("pydantic_ai", "openai_agents")),
    *(Case("backend", each) for each in ("sdk", "pydantic_ai", "langgraph", "openai_agents")),
]
CASES = [
    *(case._replace(streamed=streamed) for case in AGENTS for streamed in (True, False)),
    Case("mcp", "auto"),
    Case("mcp", "legacy"),
]


def run(case: Case, url: str, log: Path, build: Path) -> list[dict[str, Any]]:
    """What the program saw. It inherits no keys, proxies or tracing settings."""
    log.unlink(missing_ok=True)
    python = build / "litellm/bin/python" if case.program == "litellm" else sys.executable
    program = [python, PROGRAMS / f"with_{case.program}.py", url, case.mode]
    environment = NO_TELEMETRY | {
        "PATH": os.defpath,
        "PYTHONPATH": str(build / "aiohttp") * case.with_aiohttp,
        "UNSTREAMED": "" if case.streamed else "1",
    }
    ran = subprocess.run(
        [*SSELOG, "run", "--log", log, *program], env=environment, capture_output=True, check=True
    )
    return [json.loads(line) for line in ran.stdout.splitlines()]


def check_agent(case: Case, log: Path, build: Path) -> list[str]:
    with provider.serve() as server:
        seen = run(case, server.url, log, build)
    served = list(server.turns.values())
    if len(seen) != len(provider.PROMPTS) or len(served) != len(seen):
        return [f"the program saw {len(seen)} turns, and the server {len(served)}"]
    if server.forms != {case.streamed}:
        return [f"whether its requests asked to stream: {server.forms}"]
    if "gemini" in case.mode or "genai" in case.program:
        for call in served[0]["tool_calls"]:
            call[2] = json.dumps({RESULT_KEYS[case.program]: call[2]})
    return differences(log, served) + differences(log, seen)


def check_mcp(case: Case, log: Path, build: Path) -> list[str]:
    with mcp_server.serve() as url:
        progress, result = (each["text"] for each in run(case, url, log, build))
    records = list(sselog.read(log))
    problems = [
        f"{text!r} is not in the log"
        for text in (progress, result)
        if not any(text in record.line for record in records)
    ]
    methods = {
        record.stream: record.payload["method"]
        for record in records
        if record.event == "sselog.stream_start"
    }
    # A GET listens for the server's own messages until one side hangs up.
    problems += [
        f"a POST's stream ended as {stream.outcome}"
        for turn in sselog.turns(log)
        for stream in turn.streams
        if methods[stream.id] == "POST" and stream.outcome != "complete"
    ]
    return problems + differences(log, [{"prompt": None, "input_tokens": None}])


def check_orchestrator(case: Case, log: Path, build: Path) -> list[str]:
    with orchestra.serve() as url:
        run(case, url, log, build)
    return orchestra.differences(log)


def check_backend(case: Case, log: Path, build: Path) -> list[str]:
    own = {"PATH": os.defpath, "FRAMEWORK": case.mode, "UNSTREAMED": "" if case.streamed else "1"}
    return backend.differences(log, NO_TELEMETRY | own)


def check(case: Case, build: Path) -> bool:
    checkers = {"mcp": check_mcp, "orchestrator": check_orchestrator, "backend": check_backend}
    checker = checkers.get(case.program, check_agent)
    try:
        problems = checker(case, build / "framework-logs" / f"{case.name}.jsonl", build)
    except subprocess.CalledProcessError as error:
        problems = error.stderr.decode().splitlines()[-10:] or [str(error)]
    return report(case.name, problems)


def versions(build: Path) -> list[str]:
    folders = [str(build / "aiohttp"), *map(str, build.glob("litellm/lib/*/site-packages"))]
    apart = (next(distributions(name=name, path=folders)) for name in ("aiohttp", "litellm"))
    named = [(name, version(name)) for name in PACKAGES] + [
        (each.name, each.version) for each in apart
    ]
    return [" ".join(pair) for pair in named]


if __name__ == "__main__":
    build, prefixes = Path(sys.argv[1]), tuple(sys.argv[2:]) or ""
    print(", ".join(versions(build)))
    passed = [check(case, build) for case in CASES if case.name.startswith(prefixes)]
    sys.exit(not (passed and all(passed)))
