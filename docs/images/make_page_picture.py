"""Remakes page.png, a picture of `sselog ui`. It needs the dev extra and Chromium.

PYTHONPATH=tests python docs/images/make_page_picture.py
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
WIDTH, HEIGHT = 1440, 880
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
        yield browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, timezone_id="UTC")


@contextmanager
def serving(log: Path) -> Iterator[str]:
    """Yield the address of `sselog ui`."""
    command = [sys.executable, "-m", "sselog", "ui", "--no-open", "--port", "0", "--log", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


if __name__ == "__main__":
    from scene import turns_under_way, write_the_past

    with tempfile.TemporaryDirectory() as folder:
        write_the_past(log := Path(folder, "sse_lines.jsonl"))
        with open_tab() as tab, serving(log) as address, turns_under_way(log):
            tab.goto(address)
            tab.locator("#why li").first.wait_for()
            tab.screenshot(path=HERE / "page.png")
