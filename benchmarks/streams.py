"""Streams in two providers' wire formats, one event to a chunk, and a server for them."""

import json
import random
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

WORDS = [
    "The",
    " stream",
    " of",
    " tokens",
    ",",
    " café",
    " is",
    " kept",
    ".\n",
    ' "quoted"',
    " in",
    " order",
]


def _json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def openai_chat(count):
    chance = random.Random(1)

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        data = {
            "id": "chatcmpl-" + "x" * 29,
            "object": "chat.completion.chunk",
            "created": 1766000000,
        }
        data |= {
            "model": "gpt-4o-2024-08-06",
            "service_tier": "default",
            "system_fingerprint": "fp_0123456789",
        }
        data |= {"choices": [choice], "usage": None, "obfuscation": "p" * chance.randrange(16)}
        return f"data: {_json(data)}\n\n".encode()

    words = [chunk({"content": chance.choice(WORDS)}) for _ in range(count - 3)]
    return [chunk({"role": "assistant"}), *words, chunk({}, "stop"), b"data: [DONE]\n\n"]


def anthropic_messages(count):
    chance = random.Random(1)

    def event(name, **fields):
        data = _json({"type": name, **fields})[:-1] + " " * chance.randrange(16) + "}"
        return f"event: {name}\ndata: {data}\n\n".encode()

    def word():
        return event(
            "content_block_delta",
            index=0,
            delta={"type": "text_delta", "text": chance.choice(WORDS)},
        )

    message = {
        "id": "msg_1",
        "role": "assistant",
        "model": "claude",
        "content": [],
        "usage": {"input_tokens": 9, "output_tokens": 1},
    }
    return [
        event("message_start", message=message),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *(word() for _ in range(count - 4)),
        event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": count}),
        event("message_stop"),
    ]


def gemini(count):
    """Its usage grows with each event, so no two differ in their text alone."""

    def chunk(made):
        content = {"parts": [{"text": WORDS[made % len(WORDS)]}], "role": "model"}
        usage = {"promptTokenCount": 9, "candidatesTokenCount": made}
        return f"data: {_json({'candidates': [{'content': content}], 'usageMetadata': usage})}\n\n"

    return [chunk(made).encode() for made in range(count)]


def serve(count):
    bodies = {
        path: b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*make(count), b""])
        for path, make in (("/chat/completions", openai_chat), ("/v1/messages", anthropic_messages))
    }

    class Provider(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.write(bodies[self.path])

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
