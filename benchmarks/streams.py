"""Invented answers in each dialect's wire format, one event to a chunk.

Ids have their real lengths, and padding, counters and usage change from event to event as the
providers' own do.
"""

import itertools
import random
import re
import string
from functools import cache
from pydoc_data.topics import topics

import orjson

ANSWER_EVENTS = 200
PROMPT = (
    "The checkout test fails by one cent since Tuesday. Find the cause, fix it and run the tests."
)
# Real prose, cut about as a tokeniser would. A few words over and over would flatter any cache.
WORDS = re.findall(r" ?[A-Za-z]{1,8}| ?\S", " ".join(" ".join(topics.values()).split()))


def _sse(data, event=None, ending=b"\n\n"):
    name = f"event: {event}\n".encode() if event else b""
    return name + b"data: " + orjson.dumps(data) + ending


def _letters(chance, count):
    return "".join(chance.choices(string.ascii_letters + string.digits, k=count))


def _padding(chance):
    return _letters(chance, chance.randrange(16))


def words(count, chance):
    start = chance.randrange(len(WORDS))
    return [WORDS[(start + at) % len(WORDS)] for at in range(count)]


def endless_words():
    return itertools.cycle(WORDS)


def openai_chat(count, chance):
    about = {
        "id": f"chatcmpl-{_letters(chance, 29)}",
        "object": "chat.completion.chunk",
        "created": 1766000000,
        "model": "gpt-4o-2024-08-06",
        "service_tier": "default",
        "system_fingerprint": f"fp_{chance.randbytes(5).hex()}",
    }

    def chunk(choices, usage=None):
        return _sse(about | {"choices": choices, "usage": usage, "obfuscation": _padding(chance)})

    def delta(fields, reason=None):
        return chunk([{"index": 0, "delta": fields, "logprobs": None, "finish_reason": reason}])

    return [
        delta({"role": "assistant", "content": "", "refusal": None}),
        *(delta({"content": word}) for word in words(count - 4, chance)),
        delta({}, "stop"),
        chunk([], {"prompt_tokens": 912, "completion_tokens": count, "total_tokens": 912 + count}),
        b"data: [DONE]\n\n",
    ]


def anthropic_messages(count, chance):
    def event(name, **fields):
        unclosed = _sse({"type": name, **fields}, name, ending=b"")[:-1]
        return unclosed + b" " * chance.randrange(16) + b"}\n\n"

    usage = {"input_tokens": 912, "cache_read_input_tokens": 4096, "output_tokens": 1}
    message = {
        "id": f"msg_{_letters(chance, 24)}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5-20250929",
        "content": [],
        "usage": usage,
    }
    final = usage | {"output_tokens": count}
    return [
        event("message_start", message=message),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *(
            event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
            for word in words(count - 5, chance)
        ),
        event("content_block_stop", index=0),
        event("message_delta", delta={"stop_reason": "end_turn"}, usage=final),
        event("message_stop"),
    ]


def openai_responses(count, chance):
    deltas = words(count - 6, chance)
    response = {
        "id": f"resp_{chance.randbytes(25).hex()}",
        "object": "response",
        "created_at": 1766000000,
        "status": "in_progress",
        "model": "gpt-5-2025-08-07",
        "output": [],
    }
    item = {"id": f"msg_{chance.randbytes(25).hex()}", "type": "message", "role": "assistant"}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    part = {"type": "output_text", "annotations": [], "text": "".join(deltas)}
    whole = item | {"status": "completed", "content": [part]}
    usage = {"input_tokens": 912, "output_tokens": count, "total_tokens": 912 + count}
    ending = {"status": "completed", "output": [whole], "usage": usage}
    events = [
        ("created", {"response": response}),
        ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        ("content_part.added", place | {"part": part | {"text": ""}}),
        *(
            ("output_text.delta", place | {"delta": word, "obfuscation": _padding(chance)})
            for word in deltas
        ),
        ("output_text.done", place | {"text": part["text"]}),
        ("output_item.done", {"output_index": 0, "item": whole}),
        ("completed", {"response": response | ending}),
    ]
    return [
        _sse({"type": f"response.{kind}", "sequence_number": at, **fields}, f"response.{kind}")
        for at, (kind, fields) in enumerate(events)
    ]


def gemini(count, chance):
    about = {"modelVersion": "gemini-2.5-flash", "responseId": _letters(chance, 23)}

    def chunk(made, word):
        candidate = {"content": {"parts": [{"text": word}], "role": "model"}, "index": 0}
        if made == count:
            candidate["finishReason"] = "STOP"
        usage = {
            "promptTokenCount": 912,
            "candidatesTokenCount": made,
            "totalTokenCount": 912 + made,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 912}],
        }
        data = {"candidates": [candidate], "usageMetadata": usage, **about}
        return _sse(data, ending=b"\r\n\r\n")

    return [chunk(made, word) for made, word in enumerate(words(count, chance), 1)]


def ag_ui(count, chance):
    run = {"threadId": chance.randbytes(16).hex(), "runId": chance.randbytes(16).hex()}
    message = {"messageId": chance.randbytes(16).hex()}
    events = [
        ("RUN_STARTED", run),
        ("TEXT_MESSAGE_START", message | {"role": "assistant"}),
        *(("TEXT_MESSAGE_CONTENT", message | {"delta": word}) for word in words(count - 4, chance)),
        ("TEXT_MESSAGE_END", message),
        ("RUN_FINISHED", run),
    ]
    return [
        _sse({"type": kind, "timestamp": 1766000000000 + 20 * at, **fields})
        for at, (kind, fields) in enumerate(events)
    ]


DIALECTS = (openai_chat, anthropic_messages, openai_responses, gemini, ag_ui)


@cache
def answer(number, count=ANSWER_EVENTS):
    """`count` chunks, the same in every process. The dialects take turns by `number`."""
    return DIALECTS[number % len(DIALECTS)](count, random.Random(number))
