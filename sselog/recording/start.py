"""What is kept of the request that caused a stream."""

from typing import Any

from sselog import format
from sselog.processors.selection import wrap
from sselog.protocol import requests
from sselog.protocol.fingerprint import fingerprint, parts_of
from sselog.protocol.http import Request
from sselog.recording.core import Core
from sselog.recording.prompts import Asked


def describe_request(core: Core, sid: str, request: Request | None) -> dict[str, Any]:
    """Its part of `sselog.stream_start`, before privacy settings apply to the text in it."""
    payload: dict[str, Any] = dict.fromkeys(
        ("method", "url", "model", "attempt", "headers", "messages", "fingerprint", "parts")
    )
    if request is None:
        return payload | {"attempt": 1}
    payload |= {
        "method": request.method,
        "url": request.url,
        "model": requests.model_of(request.path, request.body),
        "attempt": request.attempt or 1,
        "headers": request.headers,
    }
    messages = requests.messages_of(request.body)
    if core.settings.requests == "new":
        payload["messages"] = requests.new_messages(messages)
    elif core.settings.requests == "full":
        payload |= {"messages": messages, "params": requests.params_of(request.body)}
    screen, path, body = core.screen_of(sid), request.target, request.body
    if request.is_whole and (screen is None or screen.keeps_text):
        path, body = (screen.value(path), screen.value(body)) if screen else (path, body)
        try:
            payload |= {
                "fingerprint": fingerprint(request.method, path, body),
                "parts": parts_of(path, body),
            }
        except (TypeError, RecursionError):  # nested too deep to write; the stream matters more
            pass
    return payload


def what_is_asked(core: Core, sid: str, request: Request) -> Asked:
    prompt, message = requests.latest_prompt(requests.messages_of(request.body)), None
    if prompt:
        data = wrap(format.USER_MESSAGE, {"message": prompt.text, "source": "request"})
        screen = core.screen_of(sid)
        stored = screen.whole(format.USER_MESSAGE, data) if screen else data
        message = core.entries.encode(sid, format.USER_MESSAGE, stored).as_message(data)
    follows = request.body.get("previous_response_id") if isinstance(request.body, dict) else None
    is_new = bool(prompt and prompt.is_new)
    return Asked(message, is_new, request.identity, request.attempt, str(follows))
