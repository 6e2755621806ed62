"""Serves a model with llama.cpp, runs the agent in each API, and compares its log.

python check.py LLAMA_SERVER MODEL.gguf LOG_FOLDER
"""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from apis import APIS
from compare import differences, report

HERE = Path(__file__).parent


@contextmanager
def serve(program: str, model: str, output: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", model, "--host", "127.0.0.1", "--port", str(port), "--jinja"]
    command += ["--threads", "1", "--ctx-size", "4096", "--parallel", "2", "--temp", "0"]
    command += ["--chat-template-file", str(HERE / "template.jinja")]
    with output.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            while not _is_ready(url):
                if server.poll() is not None:
                    sys.exit(f"llama-server stopped; see {output}")
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def _is_ready(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def check(url: str, api: str, log: Path) -> bool:
    log.unlink(missing_ok=True)
    agent = [sys.executable, HERE / "any_api_agent.py", url, api, log]
    ran = subprocess.run(agent, capture_output=True, text=True)
    if ran.returncode:
        return report(api, [ran.stderr])
    seen = json.loads(ran.stdout)
    problems = [each for sid, turns in seen.items() for each in differences(log, turns, sid)]
    turns = [turn for session in seen.values() for turn in session]
    calls = sum(len(turn["tool_calls"]) for turn in turns)
    problems += ["the model called no tool, so that went unchecked"] * (not calls)
    tokens = sum(turn["output_tokens"] for turn in turns)
    outcomes = ", ".join(turn["outcome"] for turn in turns)
    return report(f"{api}: {tokens} output tokens, {calls} tool calls; {outcomes}", problems)


if __name__ == "__main__":
    program, model, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    folder.mkdir(exist_ok=True)
    with serve(program, model, folder / "server.txt") as url:
        passed = [check(url, api, folder / f"{api}.jsonl") for api in APIS]
    sys.exit(not all(passed))
