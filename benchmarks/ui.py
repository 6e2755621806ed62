"""Times `sselog ui` in Chromium on a year of logs, and while fifty streams run.

    python benchmarks/ui.py FOLDER

FOLDER is one that `year.py --folder` has filled. The first visit, which prices each turn, is not
timed. It needs the dev extra.
"""

import runpy
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import quantiles

import psutil
from playwright.sync_api import Page

import sselog

PICTURE = runpy.run_path(str(Path(__file__).parents[1] / "docs/images/make_page_picture.py"))
SEARCHES = ("quokka", "coroutine object", "the")
STREAMS, EVENTS_A_SECOND, LIVE_SECONDS, IDLE_SECONDS = 50, 20, 10, 20
LONG_SESSION = 5000

# Each word of a stream is the time at which it was said.
WATCH_DELAYS = """() => {
    window.delays = [];
    const seen = new Set();
    const look = () => {
        for (const [word] of document.querySelector("#live").textContent.matchAll(/\\d{13}/g)) {
            if (!seen.has(word)) delays.push(Date.now() - word);
            seen.add(word);
        }
        requestAnimationFrame(look);
    };
    look();
}"""
SCROLL = """async () => {
    const frames = [];
    for (let last = await new Promise(requestAnimationFrame); frames.length < 200; ) {
        scrollBy(0, 12);
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    return frames;
}"""


@contextmanager
def serving(log: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "sselog", "ui", "--no-open", "--port", "0", "--log", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def spread(values: list[float]) -> str:
    cuts = quantiles(values, n=100)
    return f"median {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms"


def seconds_to_open(tab: Page, address: str) -> tuple[float, float]:
    """Return the times until the first rows show, and until all turns are counted."""
    tab.goto("about:blank")
    began = time.perf_counter()
    tab.goto(address)
    tab.locator("#turns tbody tr").first.wait_for(timeout=0)
    first = time.perf_counter() - began
    tab.locator("#matches:empty").wait_for(state="attached", timeout=0)
    return first, time.perf_counter() - began


def use_a_year(tab: Page, log: Path) -> None:
    with serving(log) as (address, _):
        seconds_to_open(tab, address)
    with serving(log) as (address, server):
        first, whole = seconds_to_open(tab, address)
        print(f"first screen {first:.2f} s, all turns {whole:.2f} s")
        tab.locator("#why li").first.wait_for(state="attached", timeout=0)
        before = sum(server.cpu_times()[:2])
        tab.wait_for_timeout(IDLE_SECONDS * 1000)
        print(f"idle: {(sum(server.cpu_times()[:2]) - before) / IDLE_SECONDS:.2%} of a core")
        print(f"memory: {server.memory_info().rss / 1e6:.0f} MB")
        for text in SEARCHES:
            tab.fill("#search", text)
            began = time.perf_counter()
            tab.keyboard.press("Enter")
            found = tab.get_by_role("status").filter(has_text=" of ").text_content(timeout=0)
            print(f"search for {text!r}: {time.perf_counter() - began:.2f} s, {found}")
            tab.wait_for_timeout(10_000)  # for the findings
        print(f"memory after them: {server.memory_info().rss / 1e6:.0f} MB", flush=True)


def stream_words(recorder: sselog.Recorder, number: int) -> None:
    def chunks() -> Iterator[bytes]:
        for _ in range(LIVE_SECONDS * EVENTS_A_SECOND):
            time.sleep(1 / EVENTS_A_SECOND)
            choice = b'{"index":0,"delta":{"content":"%d "}}' % (time.time() * 1000)
            yield b'data: {"object":"chat.completion.chunk","choices":[%s]}\n\n' % choice

    session = recorder.session(f"chat-{number}")
    session.user_message("Count")
    list(session.stream(chunks()))


def watch_streams(tab: Page, log: Path) -> None:
    with sselog.Recorder(log, overflow="block") as recorder:
        session = recorder.session("long")
        for number in range(LONG_SESSION):
            session.user_message(f"Question {number}")
            session.emit("turn.response.completed")
        recorder.flush()
        time.sleep(6)  # until those no longer linger in the live panel
        with serving(log) as (address, _):
            seconds_to_open(tab, address)
            print(f"frames while scrolling {LONG_SESSION:,} turns: {spread(tab.evaluate(SCROLL))}")
            tab.evaluate("scrollTo(0, 0)")
            tab.evaluate(WATCH_DELAYS)
            threads = [
                threading.Thread(target=stream_words, args=(recorder, number))
                for number in range(STREAMS)
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            print(f"from an event to the screen: {spread(tab.evaluate('delays'))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, PICTURE["open_tab"]() as tab:
        watch_streams(tab, Path(temporary, "log.jsonl"))
        use_a_year(tab, Path(sys.argv[1], "year", "sse_lines.jsonl"))
