"""What the built-in rules cost, and how much of a text with no secrets they change.

The text is this Python's standard library, without its tests. `--show` lists the changed lines.
"""

import base64
import random
import sys
import sysconfig
import time
from pathlib import Path
from pydoc_data.topics import topics

from sselog.privacy.redactor import Redactor
from sselog.privacy.rules import BUILT_IN


def cost(work, megabytes, times=5):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return f"{min(once() for _ in range(times)) * 1000 / megabytes:.1f} ms/MB"


def main():
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "test", "tests", "idle_test"}
    paths = [p for p in sorted(library.rglob("*.py")) if skipped.isdisjoint(p.parts)]
    source = "".join(path.read_text(errors="replace") for path in paths)
    secrets = Redactor(["secrets"])
    lines = source.splitlines()
    changed = [line for line in lines if secrets.spans(line)]
    print(f"`secrets` changes {len(changed)} of {len(lines)} lines")
    if "--show" in sys.argv:
        print(*(secrets.text(line).strip()[:160] for line in changed), sep="\n")

    def messages(text, size):
        return [
            {"role": "user", "content": text[at : at + size]} for at in range(0, len(text), size)
        ]

    code = "".join(source[at : at + 1000] for at in range(0, len(source), len(source) // 1000))
    image = base64.b64encode(random.Random(1).randbytes(7_500_000)).decode()
    prose = "".join(topics.values())
    for name, text, size in (
        ("code", code, 1000), ("prose", prose, 1000), ("short texts", prose[:200_000], 40),
        ("an image", image, len(image)),
    ):  # fmt: skip
        body, redactor = {"messages": messages(text, size)}, Redactor(BUILT_IN)
        for method in (redactor.value, redactor.history):
            print(name, method.__name__, cost(lambda: method(body), len(text) / 1e6))  # noqa: B023


if __name__ == "__main__":
    main()
