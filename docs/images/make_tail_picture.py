"""Remakes tail.png from the demo log. It needs the dev extra and Chromium.

python docs/images/make_tail_picture.py
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from make_page_picture import HERE, make_demo_log, open_tab
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

COLUMNS = 100
PAGE = (
    '<meta charset="utf-8"><pre style="display: inline-block; margin: 0; padding: 18px; '
    'font: 14px/1.3 monospace; color: {foreground}; background: {background}">{code}</pre>'
)

with tempfile.TemporaryDirectory() as folder, open_tab() as tab:
    command = [sys.executable, "-m", "sselog", "tail", "--log", make_demo_log(Path(folder))]
    environment = os.environ | {"FORCE_COLOR": "1", "COLUMNS": str(COLUMNS)}
    shown = subprocess.check_output(command, env=environment, text=True)
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.from_ansi(f"$ sselog tail\n{shown}".rstrip()))
    tab.set_content(console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True))
    tab.locator("pre").screenshot(path=HERE / "tail.png")
