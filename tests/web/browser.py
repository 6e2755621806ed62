"""The browser is Chromium, or Firefox with PAGE_BROWSER=firefox.

Firefox 153 works with Playwright 1.58, and lacks a command that 1.66 sends.
"""

import os
import runpy
import shutil

from support import ROOT, program

PICTURE = runpy.run_path(str(ROOT / "docs" / "images" / "make_page_picture.py"))
IN_FIREFOX = os.environ.get("PAGE_BROWSER") == "firefox"
ROWS = "#turns tbody tr"
PROMPTS = f"{ROWS} button"
HOSTILE = (
    "</script><script>document.title='run'</script><!--<script><img src=x onerror=alert(1)>"
    "{{script}} $& `x` \\u003c ]]> &amp;"
)


def launch(playwright):
    if not IN_FIREFOX:
        flags = [*PICTURE["QUIET_FLAGS"], "--disable-gpu"]
        # The shell is the same engine without the browser's own windows, and takes less CPU.
        path = shutil.which("chromium-headless-shell") or program("chromium")
        return playwright.chromium.launch(executable_path=path, args=flags)
    return playwright.firefox.launch(
        channel="moz-firefox",  # the system's own, and not Playwright's build
        executable_path=shutil.which("firefox-esr") or program("firefox"),
        firefox_user_prefs={"network.dns.disabled": True},
    )


def texts(page, selector):
    return page.locator(selector).all_text_contents()
