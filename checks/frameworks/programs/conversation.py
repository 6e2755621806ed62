"""What every program says, and how it reports what its framework returned."""

import json
import os

USES_TOOL = "Which tests fail?"
RATE_LIMITED_ONCE = "Why is it a cent short?"
HITS_LIMIT = "Now explain it at length"
PROMPTS = (USES_TOOL, RATE_LIMITED_ONCE, HITS_LIMIT)
TRIPS = ("Plan a trip to Lima", "Plan a trip to Oslo")  # for orchestrators
KEY = "none-needed"
STREAMED = not os.environ.get("UNSTREAMED")


def run_tests(path: str) -> str:
    """Runs the tests in a folder."""
    return f"1 failed, 41 passed in {path}"


def tell(**seen: object) -> None:
    """One line for each turn, with keys of `sselog show --json`."""
    print(json.dumps(seen))
