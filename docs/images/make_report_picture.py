"""Remakes report.png from the demo log. It needs the dev extra and Chromium.

python docs/images/make_report_picture.py
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

HERE = Path(__file__).resolve().parent
WIDTH = 1200
# Chromium would otherwise call its maker's servers.
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def make_demo_log(folder: Path) -> Path:
    log = folder / "sse_lines.jsonl"
    subprocess.run([sys.executable, HERE.parents[1] / "samples" / "agent.py", log], check=True)
    return log


@contextmanager
def open_tab() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET_FLAGS, "--disable-lcd-text"]
        )
        yield browser.new_page(viewport={"width": WIDTH, "height": 600}, timezone_id="UTC")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, open_tab() as tab:
        log, page = make_demo_log(Path(folder)), Path(folder, "report.html")
        subprocess.run(
            [sys.executable, "-m", "sselog", "report", "--log", log, "-o", page], check=True
        )
        tab.goto(page.as_uri())
        table = tab.locator("#turns").bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": table["y"] + table["height"] + 12}
        tab.screenshot(path=HERE / "report.png", full_page=True, clip=area)
