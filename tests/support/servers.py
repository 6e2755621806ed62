"""Real servers on loopback, and the events that tests have them send."""

import json
import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn

from support import wait_until

DONE = b"data: [DONE]\n\n"
HELLO = [{"role": "user", "content": "Hello"}]


def sse(data, event=None):
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
    return (f"event: {event}\n" if event else "").encode() + f"data: {text}\n\n".encode()


def chat_chunk(text=None, finish=None, delta=None, **more):
    choice = {"index": 0, "delta": delta or ({"content": text} if text else {})}
    chunk = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m-1"}
    return sse(chunk | {"choices": [choice | {"finish_reason": finish}]} | more)


def chat_answer(*words):
    usage = {"prompt_tokens": 3, "completion_tokens": len(words)}
    return [*map(chat_chunk, words), chat_chunk(finish="stop", usage=usage), DONE]


def anthropic_answer(*words):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "a-1", "content": []}
    events = [
        (
            "message_start",
            {"message": message | {"usage": {"input_tokens": 9, "output_tokens": 1}}},
        ),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *[
            ("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": word}})
            for word in words
        ],
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 15}}),
        ("message_stop", {}),
    ]
    return [sse({"type": name, **fields}, name) for name, fields in events]


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()
    raise ConnectionResetError


class ScriptedServer(ThreadingHTTPServer):
    """Answers each request with the next reply. A step is bytes, an Event or a callable."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Scripted)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = [], []
        self.over = threading.Event()  # a step that holds the stream open until the test ends

    def reply(self, *steps, status=200, content_type="text/event-stream", **headers):
        self.replies.append((status, {"content_type": content_type, **headers}, steps))

    def refuse(self, status, message="Slow down"):
        body = json.dumps({"error": {"message": message}}).encode()
        self.reply(body, status=status, content_type="application/json", retry_after_ms="1")


class _Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["content-length"] or 0)))
        status, headers, steps = self.server.replies.pop(0)
        self.send_response(status)
        chunked = {} if "content_length" in headers else {"transfer_encoding": "chunked"}
        for name, value in {**headers, **chunked, "connection": "close"}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        try:
            for step in steps:
                if isinstance(step, bytes):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(step), step) if chunked else step)
                elif isinstance(step, threading.Event):
                    assert step.wait(30)
                else:
                    step(self)
            self.wfile.write(b"0\r\n\r\n" if chunked else b"")
        except OSError:
            pass

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def scripted_server():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()


@contextmanager
def under_uvicorn(app):
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(20)


@contextmanager
def closed_port():
    """The URL of a loopback port that is ours, and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
