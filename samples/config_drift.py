"""A running agent's system prompt is edited, and `sselog status` notices."""

import subprocess
import sys
import tempfile
from pathlib import Path

import sselog

with tempfile.TemporaryDirectory() as folder:
    log, prompt = Path(folder, "sse_lines.jsonl"), Path(folder, "system_prompt.md")
    status = [sys.executable, "-m", "sselog", "status", "--log", str(log)]
    prompt.write_text("Be brief.")
    with sselog.install(log, ver="sample.1", config={"model": "gpt-4o-mini"}, watch=[prompt]):
        subprocess.run(status, check=False)
        prompt.write_text("Be thorough.")
        subprocess.run(status, check=False)
