"""Times the readers on a long session that gets one more turn, and on a long tool loop.

python benchmarks/growing.py
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from stored_requests import FIXED, prose

import sselog
from read import SSELOG, forget_index, measure

TURNS, REPEAT = 5000, 5
LOOPS = (150, 1500)
URL = "http://127.0.0.1:9/v1/messages"


def answer(request: httpx2.Request) -> httpx2.Response:
    """Call the tool that the request's header names, or else end the turn."""
    call = request.headers.get("x-call")
    tool = {"type": "tool_use", "id": call, "name": "tool_1", "input": {"path": call}}
    message = {
        "type": "message",
        "model": "claude-sonnet-4-5",
        "content": [tool if call else {"type": "text", "text": prose(300, "answer")}],
        "stop_reason": "tool_use" if call else "end_turn",
        "usage": {"input_tokens": 900, "output_tokens": 70},
    }
    return httpx2.Response(200, stream=httpx2.ByteStream(json.dumps(message).encode()),
                           headers={"content-type": "application/json"})  # fmt: skip


@contextmanager
def recording(log: Path) -> Iterator[tuple[sselog.Recorder, httpx2.Client]]:
    transport = httpx2.MockTransport(answer)
    with sselog.Recorder(log, overflow="block") as rec, httpx2.Client(transport=transport) as http:
        rec.tap(http)
        with rec.session("long"):
            yield rec, http


def time_one_more_turn(log: Path) -> None:
    asked = [*SSELOG, "turns", "-n", "20", "--log", str(log)]
    with recording(log) as (rec, http):

        def take_a_turn(number: int) -> None:
            messages = [{"role": "user", "content": prose(200, number)}]
            http.post(URL, json={"model": "claude-sonnet-4-5", "messages": messages})

        for number in range(TURNS):
            take_a_turn(number)
        rec.flush()
        warm, appended = [], []
        for number in range(TURNS, TURNS + REPEAT):
            warm.append(measure(asked, 2).seconds)
            take_a_turn(number)
            rec.flush()
            appended.append(measure(asked, 1).seconds)
    print(f"{TURNS:,} turns: warm {min(warm):.2f} s, after one more {min(appended):.2f} s")


def record_loop(log: Path, calls: int) -> None:
    history = [{"role": "user", "content": "Fix the build"}]
    with recording(log) as (_, http):
        for call in (f"call_{number}" for number in range(calls - 1)):
            done = http.post(URL, json=FIXED | {"messages": history}, headers={"x-call": call})
            result = {"type": "tool_result", "tool_use_id": call, "content": prose(500, call)}
            history.append({"role": "assistant", "content": done.json()["content"]})
            history.append({"role": "user", "content": [result]})
        http.post(URL, json=FIXED | {"messages": history})


def time_loops(folder: Path) -> None:
    logs = [folder / f"loop-{calls}.jsonl" for calls in LOOPS]
    for log, calls in zip(logs, LOOPS, strict=True):
        record_loop(log, calls)
    for command in (["show", "long"], ["report", "-o", str(folder / "report.html")]):
        times = []
        for log in logs:
            forget_index(log)
            times.append(measure([*SSELOG, *command, "--log", str(log)], 3).seconds)
        short, long = times
        print(
            f"{command[0]} of {LOOPS} calls: {short:.2f} s, {long:.2f} s, {long / short:.1f} times"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        time_one_more_turn(Path(temporary, "session.jsonl"))
        time_loops(Path(temporary))
