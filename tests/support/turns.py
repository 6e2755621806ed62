"""Which turns a recorder put its calls in."""

import sselog
from support import payload
from support.chats import send
from support.logs import assert_in_order, written

QUESTION = "What is the capital of Peru?"
WHOLE = {"object": "chat.completion", "choices": [{"message": {"content": "Peru"}}]}
VECTORS = {"object": "list", "data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 8}}


def embed(http):
    send(http, "/v1/embeddings", {"model": "text-embedding-3-small", "input": "x"}, VECTORS)


def starts(rec):
    assert_in_order(written(rec))
    found = written(rec, "sselog.stream_start")
    return [payload(each) | {"turn": each["metadata"]["turn_id"]} for each in found]


def turns(rec):
    return [start["turn"] for start in starts(rec)]


def prompts(rec):
    assert rec.flush()
    return [turn.prompt for turn in sselog.turns(rec.settings.path)]
