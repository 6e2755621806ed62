"""Events a second, to the last byte written, beside the peers.

    python benchmarks/write.py [--rounds 7] [--headline]

The contenders take turns within each round. A ratio is the median of the rounds' ratios.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import peers
import streams

import sselog

EVENTS = 200_000
FEW = 20_000  # for the slow ones
TURN = 1000


def agent(count, info):
    for _ in range(count // TURN):
        info("turn.user_message", message="Rename foo to bar, and run the tests")
        for index in range(TURN - 1):
            info("turn.agent_message.delta", delta=" token", index=index)


def two_agents(count, info):
    """No two calls in a row are of one session, so none is part of a burst."""
    for index in range(count):
        info("turn.agent_message.delta", delta=" token", index=index, sid="ab"[index & 1])


def short_turns(count, info):
    for _ in range(count // 20):
        info("turn.user_message", message="Rename foo to bar")
        for index in range(19):
            info("turn.agent_message.delta", delta=" token", index=index)


def own_data(count, info):
    for _ in range(count):
        info("progress", sse='{"done":3}')


def logged(opens, count, work=agent, **options):
    def run(path):
        with opens(path, **options) as info:
            work(count, info)

    return count, run


def with_aiofiles(path):
    asyncio.run(peers.write_with_aiofiles(path, partial(agent, FEW)))


def streamed(chunks, count, **settings):
    def run(path):
        with sselog.Recorder(path, rotate_bytes=None, **settings) as rec:
            for _ in range(count // len(chunks)):
                for _ in rec.stream(chunks):
                    pass

    return count, run


def streamed_by_the_peer(chunks, count=EVENTS):
    def run(path):
        with peers.with_structlog(path) as info:
            for _ in range(count // len(chunks)):
                peers.decode_with_httpx_sse(chunks, info)

    return count, run


def tables():
    """In each, the first contender is the one that the others are compared with."""
    calls = {
        "structlog peer": logged(peers.with_structlog, EVENTS),
        "sselog": logged(peers.with_sselog, EVENTS),
        "the limit": logged(peers.with_the_limit, EVENTS),
        "stdlib logging": logged(peers.with_logging, FEW),
        "picologging": logged(peers.with_logging, FEW, library="picologging"),
        "loguru": logged(peers.with_loguru, FEW),
        "loguru, enqueue": logged(peers.with_loguru, FEW, enqueue=True),
        "aiofiles, per event": (FEW, with_aiofiles),
        'sselog, durability="write"': logged(peers.with_sselog, FEW // 4, durability="write"),
        "sselog, redact=True": logged(peers.with_sselog, FEW, redact=True),
        'sselog, content="none"': logged(peers.with_sselog, FEW, content="none"),
        "sselog, shape_log": logged(peers.with_sselog, EVENTS, shape_log="shapes.jsonl"),
    }
    if not find_spec("picologging"):  # it has no build for Python 3.13
        del calls["picologging"]
    yield "log.info", calls
    yield (
        "log.info, alternating sessions",
        {
            "structlog peer": logged(peers.with_structlog, EVENTS, two_agents),
            "sselog": logged(peers.with_sselog, EVENTS, two_agents),
        },
    )
    for work in (short_turns, own_data):
        yield (
            f"log.info, {work.__name__}",
            {
                "structlog peer": logged(peers.with_structlog, FEW, work),
                "sselog": logged(peers.with_sselog, FEW, work),
            },
        )
    yield (
        "raw bytes, gemini",
        {
            "httpx-sse and the peer": streamed_by_the_peer(streams.gemini(TURN), FEW),
            "sselog": streamed(streams.gemini(TURN), FEW),
        },
    )
    for make in (streams.openai_chat, streams.anthropic_messages):
        chunks = make(TURN)
        yield (
            f"raw bytes, {make.__name__}",
            {
                "httpx-sse and the peer": streamed_by_the_peer(chunks),
                "sselog": streamed(chunks, EVENTS),
                "sselog, redact=True": streamed(chunks, FEW, redact=True),
                'sselog, content="none"': streamed(chunks, FEW, content="none"),
            },
        )


def rate_of(name, count, run):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = Path(folder, "log.jsonl")
        began = time.perf_counter()
        run(str(path))
        seconds = time.perf_counter() - began
        with open(path, "rb") as file:
            if sum(1 for _ in file) < count:
                sys.exit(f"{name} lost events")
    return count / seconds


def main():
    parser = argparse.ArgumentParser(description="Time the writers.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--headline", action="store_true", help="only sselog and its first peer")
    asked = parser.parse_args()
    for title, contenders in tables():
        names = list(contenders)[: 2 if asked.headline else None]
        rounds = [[rate_of(name, *contenders[name]) for name in names] for _ in range(asked.rounds)]
        print(f"\n{title:34}{'events/s':>10}{'ratio':>8}  range")
        for at, name in enumerate(names):
            rate = statistics.median(rates[at] for rates in rounds)
            ratios = [rates[at] / rates[0] for rates in rounds]
            spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
            print(f"{name:34}{rate:10,.0f}{statistics.median(ratios):8.2f}  {spread}", flush=True)


if __name__ == "__main__":
    main()
