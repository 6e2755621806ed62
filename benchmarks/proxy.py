"""What a proxy adds to a stream: delay, CPU time, memory, and the wait for its start.

sselog records every event. nginx and mitmproxy only relay, and LiteLLM parses and writes anew.
One process is both the provider and its clients, so an event's two times come from one clock.
It needs Linux. A peer that is not found is left out, and named.
"""

import argparse
import asyncio
import json
import os
import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import trials
from proxy_load import KEY, Load, Provider

PACED = Load(streams=5, events=150, per_second=50, request_bytes=1000)
CROWD = Load(streams=500, events=20, per_second=4, request_bytes=50_000)
FIRST = Load(streams=1, events=1, per_second=1000, request_bytes=100)
PROGRAMS = {"nginx": "nginx", "mitmproxy": "mitmdump", "LiteLLM": "litellm"}
SSELOG = [sys.executable, "-m", "sselog"]
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(trials.THIS_CHECKOUT),
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MASTER_KEY": KEY,
}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
    access_log off; client_body_buffer_size 1m;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    server {
        listen 127.0.0.1:PORT backlog=1024;
        location / { proxy_pass UPSTREAM; proxy_http_version 1.1; proxy_buffering off; }
    }
}
"""


def command_for(name, program, upstream, port, folder):
    if name == "nginx":
        (folder / "conf").write_text(NGINX.replace("PORT", port).replace("UPSTREAM", upstream))
        return [program, "-p", folder, "-c", "conf", "-e", "stderr"]
    if name == "mitmproxy":
        streaming = ["--set", "stream_large_bodies=1", "--set", f"confdir={folder}"]
        return [program, "--quiet", "--mode", f"reverse:{upstream}@127.0.0.1:{port}", *streaming]
    if name == "LiteLLM":
        model = {"model": "openai/gpt-4o", "api_base": f"{upstream}/v1", "api_key": "none"}
        config = {"model_list": [{"model_name": "gpt-4o", "litellm_params": model}]}
        (folder / "conf.yaml").write_text(json.dumps(config))
        return [program, "--config", "conf.yaml", "--host", "127.0.0.1", "--port", port]
    return [*SSELOG, "proxy", "--upstream", upstream, "--port", port, "--log", "log.jsonl"]


@contextmanager
def running(name, program, upstream, folder):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    folder.mkdir()
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            command_for(name, program, upstream, str(port), folder),
            cwd=folder,
            env=ENVIRONMENT | {"HOME": str(folder)},
            stdout=output,
            stderr=output,
        )
    try:
        yield process, port
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()


def cpu_seconds(process):
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's clock for another process


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3
    )


async def first_answer(provider, process, port, folder):
    while process.poll() is None:
        with suppress(ConnectionRefusedError):
            return await provider.drive(port, FIRST)
        await asyncio.sleep(0.01)
    sys.exit((folder / "output").read_text())


async def measure(provider, name, program, folder, rounds):
    """Its cells in the table. Rounds without a proxy lie between its own."""
    began = time.monotonic()
    with running(name, program, provider.url, folder) as (process, port):
        await first_answer(provider, process, port, folder)
        start = time.monotonic() - began
        medians, tails, cpu = [], [], []
        for _ in range(rounds):
            direct = await provider.drive(provider.port, PACED._replace(events=50))
            before = cpu_seconds(process)
            delays = await provider.drive(port, PACED)
            await asyncio.sleep(0.3)  # what it does after the last event counts too
            cpu.append((cpu_seconds(process) - before) / len(delays) * 1e6)
            for added, share in ((medians, 0.5), (tails, 0.99)):
                added.append(trials.percentile(delays, share) - trials.percentile(direct, share))
        try:
            await provider.drive(port, CROWD)
            memory = f"{peak_megabytes(process):.0f}"
        except TimeoutError:
            memory = "not done in time"
        except (ConnectionError, asyncio.IncompleteReadError):
            memory = "cut connections"
    if name == "sselog":
        check_log(folder / "log.jsonl", [FIRST, *[PACED] * rounds, CROWD])
    return (
        trials.spread(medians),
        trials.spread(tails),
        trials.spread(cpu, ".0f"),
        memory,
        f"{start:.2f}",
    )


def time_a_launch(upstream, folder):
    """The seconds until a program under `sselog run` starts, and until it has its first answer."""
    script = 'date +%s.%N; curl -s "$OPENAI_BASE_URL/models" && date +%s.%N'
    command = [
        *SSELOG,
        "run",
        "--proxy",
        "--upstream",
        upstream,
        "--log",
        "log",
        "sh",
        "-c",
        script,
    ]
    began = time.time()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(line) - began for line in done.stdout.split()]


def check_log(path, loads):
    sent = sum(load.streams * load.events for load in loads)
    lines = path.read_bytes().splitlines()
    if (found := sum(bool(re.search(rb"<\d+>", line)) for line in lines)) != sent:
        sys.exit(f"sselog recorded {found} of {sent} events")


async def main(options):
    path = os.pathsep.join([*map(os.path.abspath, options.peers), os.environ["PATH"], "/usr/sbin"])
    programs = {name: shutil.which(program, path=path) for name, program in PROGRAMS.items()}
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        async with Provider() as provider:
            for name, program in {"sselog": sys.executable, **programs}.items():
                if name in options.rows and program:
                    print(f"measuring {name}", file=sys.stderr)
                    arguments = (name, program, Path(folder, name), options.rounds)
                    results[name] = await measure(provider, *arguments)
                elif name in options.rows:
                    print(f"{name} was not found")
            print_table(results)
            launch = partial(asyncio.to_thread, time_a_launch, provider.url, folder)
            starts, answers = zip(*[await launch() for _ in range(5)], strict=True)
    trials.print_heading("sselog run --proxy")
    trials.print_row("until the program starts (s)", trials.spread(starts))
    trials.print_row("until its first answer (s)", trials.spread(answers))


def print_table(results):
    labels = (
        "added to an event, median (ms)",
        "added at the 99th percentile (ms)",
        "CPU for an event (µs)",
        f"peak with {CROWD.streams} streams (MB)",
        "start to first answer (s)",
    )
    trials.print_heading(f"{PACED.streams} streams, {PACED.per_second} events/s each", *results)
    for label, *cells in zip(labels, *results.values(), strict=True):
        trials.print_row(label, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", default=["sselog", *PROGRAMS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="+", default=[], help="folders with the peers' programs")
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    asyncio.run(main(parser.parse_args()))
