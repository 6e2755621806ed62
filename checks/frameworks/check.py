"""Runs each program under `sselog run`, and holds its log to the server's and its own account.

python check.py LOG_FOLDER AIOHTTP_FOLDER [PREFIX...]
"""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import mcp_server
import provider
from compare import SSELOG, differences, report

import sselog

PROGRAMS = Path(__file__).parent / "programs"
PACKAGES = ("pydantic-ai-slim", "openai-agents", "langchain-openai", "google-genai", "mcp")
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class Case(NamedTuple):
    program: str
    mode: str
    with_aiohttp: bool = False
    captured: bool = True

    @property
    def name(self) -> str:
        return f"{self.program}-{self.mode}" + "-aiohttp" * self.with_aiohttp


CASES = [
    *(Case("pydantic_ai", api) for api in ("chat", "responses", "messages", "gemini")),
    *(Case("openai_agents", api) for api in ("chat", "responses", "stored-responses")),
    *(Case("langchain", api) for api in ("chat", "responses")),
    Case("google_genai", "sync"),
    Case("google_genai", "async"),
    Case("google_genai", "async", with_aiohttp=True, captured=False),
    Case("google_genai", "async-own-client", with_aiohttp=True),
    Case("mcp", "auto"),
    Case("mcp", "legacy"),
]


def run(case: Case, url: str, log: Path, aiohttp: str) -> list[dict[str, Any]]:
    """What the program saw. It inherits no keys, proxies or tracing settings."""
    log.unlink(missing_ok=True)
    program = [sys.executable, PROGRAMS / f"with_{case.program}.py", url, case.mode]
    environment = NO_TELEMETRY | {"PATH": os.defpath, "PYTHONPATH": aiohttp * case.with_aiohttp}
    ran = subprocess.run(
        [*SSELOG, "run", "--log", log, *program], env=environment, capture_output=True, check=True
    )
    return [json.loads(line) for line in ran.stdout.splitlines()]


def check_agent(case: Case, log: Path, aiohttp: str) -> list[str]:
    with provider.serve() as server:
        seen = run(case, server.url, log, aiohttp)
    served = list(server.turns.values())
    if len(seen) != len(provider.PROMPTS) or len(served) != len(seen):
        return [f"the program saw {len(seen)} turns, and the server {len(served)}"]
    if not case.captured:
        return ["it is captured now; update docs/coverage.md"] if sselog.turns(log) else []
    if "gemini" in case.mode or "genai" in case.program:
        # These clients wrap what a tool returns in an object.
        key = "result" if case.program == "google_genai" else "return_value"
        for call in served[0]["tool_calls"]:
            call[2] = json.dumps({key: call[2]})
    return differences(log, served) + differences(log, seen)


def check_mcp(case: Case, log: Path, aiohttp: str) -> list[str]:
    with mcp_server.serve() as url:
        progress, result = (each["text"] for each in run(case, url, log, aiohttp))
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


def check(case: Case, folder: Path, aiohttp: str) -> bool:
    checker = check_mcp if case.program == "mcp" else check_agent
    try:
        problems = checker(case, folder / f"{case.name}.jsonl", aiohttp)
    except subprocess.CalledProcessError as error:
        problems = error.stderr.decode().splitlines()[-10:] or [str(error)]
    return report(case.name + " (not captured)" * (not case.captured), problems)


if __name__ == "__main__":
    folder, aiohttp, prefixes = Path(sys.argv[1]), sys.argv[2], tuple(sys.argv[3:]) or ""
    folder.mkdir(exist_ok=True)
    print(", ".join(f"{package} {version(package)}" for package in PACKAGES))
    passed = [check(case, folder, aiohttp) for case in CASES if case.name.startswith(prefixes)]
    sys.exit(not (passed and all(passed)))
