"""Which turns a recorder put its calls in."""

import sselog
from support import payload
from support.logs import assert_in_order, written

QUESTION = "What is the capital of Peru?"
WHOLE = {"object": "chat.completion", "choices": [{"message": {"content": "Peru"}}]}


def starts(rec):
    assert_in_order(written(rec))
    found = written(rec, "sselog.stream_start")
    return [payload(each) | {"turn": each["metadata"]["turn_id"]} for each in found]


def turns(rec):
    return [start["turn"] for start in starts(rec)]


def prompts(rec):
    assert rec.flush()
    return [turn.prompt for turn in sselog.turns(rec.settings.path)]
