"""A short-lived hook that adds context to an agent host's prompt, and learns whether it arrived.

python samples/receipt_hook.py LOG < hook-input.json

The input has `session_id` and `transcript_path`, as Claude Code gives them to its hooks.
"""

import json
import sys

import sselog

hook = json.load(sys.stdin)
with sselog.Recorder(sys.argv[1]) as rec:
    rec.observe(hook["transcript_path"])  # did the context from earlier runs get there?
    print(rec.session(hook["session_id"]).tag("Deploys are frozen today.", cap_bytes=10_000))
