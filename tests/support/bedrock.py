"""Bedrock's binary frames, and its clients pointed at a local server."""

import base64
import json
import struct
import zlib

import boto3
from botocore.config import Config

FRAMES = "application/vnd.amazon.eventstream"
KEYS = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up-too"}
USAGE = {"inputTokens": 31, "outputTokens": 4, "totalTokens": 35}


def boto3_client(url, service="bedrock-runtime"):
    config = Config(retries={"mode": "standard", "total_max_attempts": 2})
    return boto3.client(service, "us-east-1", endpoint_url=url, config=config, **KEYS)


def frame(name, fields, kind="event"):
    named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    """A frame with an event in the model's own format."""
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def converse_events(*deltas, start=None, reason="end_turn", usage=USAGE):
    events = [("messageStart", {"role": "assistant"})]
    if start:
        events.append(("contentBlockStart", {"contentBlockIndex": 0, "start": start}))
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": each}) for each in deltas]
    return [
        *events,
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": reason}),
        ("metadata", {"usage": usage, "metrics": {"latencyMs": 5}}),
    ]


def converse_frames(*words, **options):
    return [frame(*each) for each in converse_events(*({"text": w} for w in words), **options)]
