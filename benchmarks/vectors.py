"""What it costs to store embedding vectors: bytes in the log, and CPU for a call."""

import base64
import random
import statistics
import struct
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx2
import orjson

import sselog

DIMENSIONS = 1536
ROUNDS = 5
BATCHES = {1: 200, 100: 4, 2048: 1}  # how many calls a round makes, by the vectors in each


def vector(form: str, source: random.Random) -> Any:
    numbers = [source.gauss(0, DIMENSIONS**-0.5) for _ in range(DIMENSIONS)]
    packed = struct.pack(f"<{DIMENSIONS}f", *numbers)
    if form == "base64":
        return base64.b64encode(packed).decode()
    if form == "32-bit floats":
        return struct.unpack(f"<{DIMENSIONS}f", packed)
    return [round(number, 9) for number in numbers]


def one_round(answer: bytes, calls: int, requests: str) -> tuple[float, float]:
    """Return the log's bytes and the whole process's CPU seconds, for one call."""
    headers = {"content-type": "application/json"}
    provider = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=answer))
    with tempfile.TemporaryDirectory() as folder, httpx2.Client(transport=provider) as client:
        log = Path(folder, "log.jsonl")
        with sselog.Recorder(log, requests=requests, overflow="block") as rec, rec.tap():
            began = time.process_time()
            for _ in range(calls):
                client.post("http://127.0.0.1/v1/embeddings", json={"model": "e", "input": "Hello"})
            rec.flush(60)
            spent = time.process_time() - began
            assert rec.stats().dropped == 0
        return log.stat().st_size / calls, spent / calls


def main() -> None:
    source = random.Random(1)
    print(
        "form, vectors in a call: bytes a vector as sent, as stored; CPU ms without, with vectors"
    )
    for form in ("base64", "rounded decimals", "32-bit floats"):
        for size, calls in BATCHES.items():
            data = [{"index": at, "embedding": vector(form, source)} for at in range(size)]
            answer = orjson.dumps({"object": "list", "data": data, "usage": {"prompt_tokens": 1}})
            # Under requests="none" no vector is stored.
            rounds = [
                [one_round(answer, calls, keep) for keep in ("none", "new")] for _ in range(ROUNDS)
            ]
            stored = (rounds[0][1][0] - rounds[0][0][0]) / size
            cpu = [statistics.median(each[at][1] for each in rounds) * 1000 for at in (0, 1)]
            print(
                f"{form}, {size}: {len(answer) // size}, {stored:.0f}; {cpu[0]:.2f}, {cpu[1]:.2f}"
            )


if __name__ == "__main__":
    main()
