"""What recording costs the host program: latency, CPU beside an SDK, loop lag, memory, start-up.

python benchmarks/host.py [SECTION ...]
"""

import asyncio
import contextlib
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peers
import streams
import write

import sselog

CONTENDERS = {"sselog": peers.with_sselog, "structlog peer": peers.with_structlog}


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def latency():
    """Of one `log.info`, in microseconds, in bursts of 100 calls a millisecond apart."""
    for name, opens in CONTENDERS.items():
        took = []
        with opens(f"{name}.jsonl") as info:
            for index in range(200_000):
                began = time.perf_counter_ns()
                info("turn.agent_message.delta", delta=" token", index=index)
                took.append((time.perf_counter_ns() - began) / 1000)
                if index % 100 == 0:
                    time.sleep(0.001)
        print(f"  {name:16} p50 {percentile(took, 0.5):.1f}  p99.9 {percentile(took, 0.999):.1f}")


def sdk():
    """Process CPU for streams of 2,000 events from another process, in alternate runs."""
    import anthropic
    import openai

    command = [sys.executable, streams.__file__, "2000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            options = {"base_url": server.stdout.readline().strip(), "api_key": "none"}
            _compare("openai", openai.OpenAI(**options).chat.completions.create)
            _compare("anthropic", anthropic.Anthropic(**options).messages.create)
            _compare(
                "openai, shape_log", openai.OpenAI(**options).chat.completions.create, shape_log="s"
            )
            _compare("openai, .stream()", _accumulating(openai.OpenAI(**options).chat.completions))
            _compare("anthropic, .stream()", _accumulating(anthropic.Anthropic(**options).messages))
        finally:
            server.terminate()


def _accumulating(resource):
    def create(stream, **request):
        with resource.stream(**request) as events:
            yield from events

    return create


def _compare(name, create, **settings):
    def cpu(tap):
        with tap:
            began = time.process_time()
            for _ in create(
                model="m", max_tokens=1, messages=[{"role": "user", "content": "Hi"}], stream=True
            ):
                pass
            rec.flush()
            return time.process_time() - began

    with sselog.Recorder("tapped.jsonl", **settings) as rec:
        pairs = [(cpu(contextlib.nullcontext()), cpu(rec.tap())) for _ in range(31)][1:]
    assert rec.stats().written > 30 * 2000
    added = statistics.median(tapped / plain - 1 for plain, tapped in pairs)
    plain = statistics.median(plain for plain, _ in pairs) / 2000 * 1e6
    print(f"  {name:20} {plain:.0f} µs an event untapped; the tap adds {added:.1%}")


def loop_lag():
    """In milliseconds, with 1,000 concurrent streams of 20 events a second each."""
    chunks = streams.openai_chat(60)

    async def source(number):
        await asyncio.sleep(number / 1000)
        for chunk in chunks:
            await asyncio.sleep(0.05)
            yield chunk

    async def lags(consume):
        work = asyncio.gather(*(consume(source(number)) for number in range(1000)))
        late = []
        while not work.done():
            began = time.perf_counter()
            await asyncio.sleep(0.005)
            late.append((time.perf_counter() - began - 0.005) * 1000)
        await work
        return late

    async def unrecorded(chunks):
        async for _ in chunks:
            pass

    async def by_the_peer(chunks):
        async for chunk in chunks:
            peers.decode_with_httpx_sse([chunk], info)

    with peers.with_structlog("peer.jsonl") as info, sselog.Recorder("log.jsonl") as rec:
        ways = {
            "unrecorded": unrecorded,
            "sselog": lambda chunks: unrecorded(rec.session().stream(chunks)),
            "structlog peer": by_the_peer,
        }
        for name, consume in ways.items():
            late = asyncio.run(lags(consume))
            usual, worst = percentile(late, 0.5), percentile(late, 0.99)
            print(f"  {name:16} p50 {usual:.2f}  p99 {worst:.2f}  max {max(late):.1f}")


WATCHER = """
import datetime, time
file, read = open("seen.jsonl", "rb"), b""
print(flush=True)
while b"session_end" not in read[-1000:]:
    read = file.read() or time.sleep(0.0005) or b""
    if 0 <= (at := read.find(b'"t":"')) < len(read) - 29:
        oldest = datetime.datetime.fromisoformat(read[at + 5 : at + 29].decode())
        print(time.time() - oldest.timestamp())
"""


def visibility():
    """Milliseconds from a record's `t` until another process can read it."""
    for name, pause in (("idle program", 0.037), ("tight loop", 0)):
        Path("seen.jsonl").write_bytes(b"")
        with subprocess.Popen([sys.executable, "-c", WATCHER], stdout=subprocess.PIPE) as reader:
            reader.stdout.readline()
            with peers.with_sselog("seen.jsonl") as info:
                until = time.monotonic() + 2
                while time.monotonic() < until:
                    info("turn.agent_message.delta", delta=" token")
                    pause and time.sleep(pause)
            delays = [float(line) * 1000 for line in reader.stdout]
        print(f"  {name:16} p50 {percentile(delays, 0.5):.0f}  max {max(delays):.0f}")


def _write_shared(name):
    with CONTENDERS[name](f"shared {name}.jsonl") as info:
        write.agent(write.EVENTS, info)


def processes():
    """Events a second from four processes into one file. The peer takes no lock."""
    rates = {name: [] for name in CONTENDERS}
    for name in [*CONTENDERS] * 3:
        context = multiprocessing.get_context("fork")
        workers = [context.Process(target=_write_shared, args=(name,)) for _ in range(4)]
        began = time.perf_counter()
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
        rates[name].append(4 * write.EVENTS / (time.perf_counter() - began))
        with open(f"shared {name}.jsonl", "rb") as file:
            assert sum(line.startswith(b'{"event":"turn.') for line in file) == 4 * write.EVENTS
        os.remove(f"shared {name}.jsonl")
    for name, measured in rates.items():
        print(f"  {name:16} {statistics.median(measured):,.0f}")


def _many_sessions():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    with sselog.Recorder(os.devnull) as rec:
        for number in range(1, 1_000_001):
            rec.session(f"chat-{number}").user_message("Rename foo to bar")
            if number in (1, 100_000, 500_000, 1_000_000):
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
                print(f"  {number:>9,} sessions: {peak:.0f}", flush=True)
    assert rec.stats().dropped == 0


def memory():
    """Peak megabytes of a process whose sessions are never ended."""
    worker = multiprocessing.get_context("spawn").Process(target=_many_sessions)
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def imports():
    """Milliseconds for a whole process, the best of 9."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for source in (
        "pass",
        "import sselog",
        "import structlog",
        "import sselog; sselog.install('i')",
    ):
        took = []
        for _ in range(9):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", source], check=True, env=environment)
            took.append(time.perf_counter() - began)
        print(f"  {source:36} {min(took) * 1000:.0f}")


if __name__ == "__main__":
    for section in (memory, processes, latency, visibility, loop_lag, sdk, imports):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{section.__name__}: {section.__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                section()
