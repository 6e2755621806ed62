"""How much memory it takes to record one large request, in a tapped host and in the proxy.

Each figure is the growth of the process's peak during the call, in multiples of the request's
size. In the host, the growth of the same call without a tap is taken off. It needs Linux.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

MIB = 2**20
ANSWER = b'{"object":"chat.completion","choices":[{"message":{"content":"ok"}}]}'
HOST = """
import sys, pathlib, requests, sselog
url, body, log = sys.argv[1:]
rec = sselog.install(log + ".jsonl")
if log.endswith("tapped"):
    rec.tap()
content = pathlib.Path(body).read_bytes()
for each in (b'{"model":"m","messages":[]}', content):
    requests.post(url, data=each)
    rec.flush(120)
    print(flush=True)
    input()
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(ANSWER)

    def log_message(self, *_: Any) -> None:
        pass


def messages(kind: str, size: int) -> list[dict[str, Any]]:
    if kind == "images":
        urls = [f"data:image/png;base64,{n:04}" + "A" * MIB for n in range(size // MIB)]
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return [{"role": "user", "content": parts}]
    if kind == "one text":
        return [{"role": "user", "content": "A line of a long document.\n" * (size // 28)}]
    roles = ("assistant", "user")
    return [{"role": roles[n % 2], "content": f"message {n:07}"} for n in range(size // 52)]


def status(pid: int, key: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(key))


def peaks(pid: int) -> tuple[int, int]:
    return status(pid, "VmHWM"), status(pid, "VmPeak")


def in_host(url: str, body: Path, log: Path) -> list[int]:
    command = [sys.executable, "-c", HOST, url, str(body), str(log)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL) as host:
        assert host.stdin
        assert host.stdout
        seen = []
        for _ in range(2):
            host.stdout.readline()
            seen.append(peaks(host.pid))
            host.stdin.write(b"\n")
            host.stdin.flush()
    return [after - before for before, after in zip(*seen, strict=True)]


def in_proxy(upstream: str, body: Path, log: Path) -> list[int]:
    command = [sys.executable, "-m", "sselog", "proxy", "--upstream", upstream, "--log", str(log)]
    with subprocess.Popen(command, stdout=-1, stderr=subprocess.DEVNULL, text=True) as proxy:
        assert proxy.stdout
        url, seen = proxy.stdout.readline().strip() + "/v1/chat/completions", []
        for calls, content in enumerate((b'{"model":"m","messages":[]}', body.read_bytes()), 1):
            urllib.request.urlopen(url, content).read()
            while log.read_bytes().count(b'"event":"sselog.stream_end"') < calls:
                time.sleep(0.2)
            seen.append(peaks(proxy.pid))
        proxy.terminate()
    return [after - before for before, after in zip(*seen, strict=True)]


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{server.server_port}"
    url = f"{upstream}/v1/chat/completions"
    print("request                  host: resident, address   proxy: resident, address")
    for kind in ("images", "one text", "small messages"):
        for mebibytes in (8, 30, 45):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                body = folder / "body.json"
                asked = {"model": "m", "messages": messages(kind, mebibytes * MIB)}
                size = body.write_text(json.dumps(asked))
                plain, tapped = (in_host(url, body, folder / how) for how in ("plain", "tapped"))
                grown = [with_tap - alone for with_tap, alone in zip(tapped, plain, strict=True)]
                grown += in_proxy(upstream, body, folder / "proxy.jsonl")
            figures = "".join(f"{each / size:13.1f}" for each in grown)
            print(f"{kind:15}{mebibytes:3} MiB{figures}", flush=True)


if __name__ == "__main__":
    main()
