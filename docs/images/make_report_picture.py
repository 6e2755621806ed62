"""Remakes report.png from the demo log. It needs the dev extra and Chromium.

python docs/images/make_report_picture.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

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


def make_demo_report(folder: Path) -> Path:
    log, page = folder / "sse_lines.jsonl", folder / "report.html"
    subprocess.run([sys.executable, HERE.parents[1] / "samples" / "agent.py", log], check=True)
    subprocess.run([sys.executable, "-m", "sselog", "report", "--log", log, "-o", page], check=True)
    return page


def photograph(page: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(
            executable_path=chromium, args=[*QUIET_FLAGS, "--disable-lcd-text"]
        )
        viewport = {"width": WIDTH, "height": 600}
        tab = browser.new_page(viewport=viewport, timezone_id="UTC")
        tab.goto(page.as_uri())
        table = tab.locator("#turns").bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": table["y"] + table["height"] + 12}
        tab.screenshot(path=picture, full_page=True, clip=area)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photograph(make_demo_report(Path(scratch)), HERE / "report.png")
