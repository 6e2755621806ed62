"""Times `sselog report` at its limits, and the page in Chromium. It needs the dev extra.

python benchmarks/report.py [--records 2600000]
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx2
from stored_requests import FIXED, said

import sselog

HERE = Path(__file__).resolve().parent
SESSIONS, CALLS = 40, 50
SEARCHES = ("rename", "the build", "nothing has this word")
# Each ends when its result has been drawn.
DRAWN = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
OPENED = f"async () => {{ {DRAWN}; return performance.now(); }}"
SEARCHED = f"""async (words) => {{
    const [box, began] = [document.querySelector("#search"), performance.now()];
    box.value = words;
    box.onblur();
    {DRAWN};
    return performance.now() - began;
}}"""


def record_conversations(log: Path) -> None:
    """Tagged sessions, whose requests grow from 50 KB to 150 KB."""
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers))
    with sselog.Recorder(log, overflow="block") as rec, httpx2.Client(transport=transport) as http:
        rec.tap(http)
        for number in range(SESSIONS):
            history = []
            with rec.session(f"chat-{number}", tags={"user_id": str(number % 7)}):
                for call in range(CALLS):
                    history.append(said("user", 1500, (number, call)))
                    http.post("http://127.0.0.1:9/v1/messages", json=FIXED | {"messages": history})
                    history.append(said("assistant", 400, (number, call)))


def write_page(log: Path) -> Path:
    page = log.with_suffix(".html")
    print(f"{log.name}, {log.stat().st_size / 1e6:,.0f} MB", flush=True)
    process = subprocess.Popen([sys.executable, "-m", "sselog", "report", "--log", log, "-o", page])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit("sselog report failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"  {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:.0f} MB of memory")
    return page


def use_page(page: Path) -> None:
    picture = runpy.run_path(str(HERE.parent / "docs" / "images" / "make_page_picture.py"))
    with picture["open_tab"]() as tab:
        tab.goto(page.as_uri(), timeout=0)
        opened = tab.evaluate(OPENED) / 1000
        searches = ", ".join(f"{tab.evaluate(SEARCHED, words) / 1000:.2f}" for words in SEARCHES)
    print(f"{page.name} opens in {opened:.1f} s, and its searches take {searches} s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the report and its page.")
    parser.add_argument("--records", default="2600000")
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory() as folder:
        turns, requests = Path(folder, "turns.jsonl"), Path(folder, "requests.jsonl")
        # In other processes, because a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, HERE / "sample_log.py", turns, records], check=True)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(record_conversations, requests).result()
        for page in [write_page(turns), write_page(requests)]:
            use_page(page)


if __name__ == "__main__":
    main()
