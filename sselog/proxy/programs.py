"""What a program is, by its name and its `#!` line. Every `sselog run` asks, so it loads little."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

_AGENTS = ("claude", "codex", "gemini", "opencode")
_OTHER_LANGUAGES = frozenset({
    "bun", "bunx", "cargo", "curl", "deno", "dotnet", "go", "java", "node", "npm", "npx", "php",
    "pnpm", "ruby", "tsx", "yarn",
})  # fmt: skip


def name_of(program: str) -> str:
    return re.sub(r"\.(?:exe|cmd)$", "", Path(program).name)


def is_an_agent(program: str) -> bool:
    """A Python program of that name is someone's own."""
    return name_of(program) in _AGENTS and not any(
        word.startswith("python") for word in _interpreter_of(program)
    )


def is_another_language(program: str) -> bool:
    """Of a shell, make or uv it cannot be told."""
    return not _OTHER_LANGUAGES.isdisjoint([name_of(program), *_interpreter_of(program)])


def _interpreter_of(program: str) -> list[str]:
    with suppress(OSError), open(shutil.which(program) or "", "rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            return [Path(word).name for word in os.fsdecode(line[2:]).split()]
    return []
