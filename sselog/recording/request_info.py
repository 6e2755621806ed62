"""What is kept of the request that caused a stream, and what it says about its turn."""

from typing import TYPE_CHECKING, Any, NamedTuple

from sselog.protocol import requests
from sselog.protocol.fingerprint import fingerprint, parts_of
from sselog.protocol.http import Request

if TYPE_CHECKING:
    from sselog.privacy import PrivacyPolicy


class RequestInfo(NamedTuple):
    """What a request says about its place in a conversation."""

    prompt: str | None  # the user's latest text
    is_new: bool  # the model has not answered it yet
    body: int  # equal for equal requests
    attempt: int | None  # as the SDK counts it
    follows: str | None  # the id of a response that it continues


def info_of(request: Request) -> RequestInfo:
    prompt = requests.latest_prompt(requests.messages_of(request.body))
    follows = request.body.get("previous_response_id") if isinstance(request.body, dict) else None
    text, is_new = (prompt.text, prompt.is_new) if prompt else (None, False)
    return RequestInfo(text, is_new, request.identity, request.attempt, str(follows))


def describe(request: Request | None, keep: str, policy: "PrivacyPolicy | None") -> dict[str, Any]:
    """Its part of `sselog.stream_start`. `keep` is the setting `requests`."""
    payload: dict[str, Any] = dict.fromkeys(
        ("method", "url", "model", "attempt", "headers", "messages", "fingerprint", "parts")
    )
    if request is None:
        return payload
    payload |= {
        "method": request.method,
        "url": request.url,
        "model": requests.model_of(request.path, request.body),
        "headers": request.headers,
    }
    messages = requests.messages_of(request.body)
    if keep == "new":
        payload["messages"] = requests.new_messages(messages)
    elif keep == "full":
        payload |= {"messages": messages, "params": requests.params_of(request.body)}
    if request.is_whole and (policy is None or policy.keeps_text):
        path, body = request.target, request.body
        if policy:
            path, body = policy.value(path), policy.value(body, recurs=True)
        try:
            payload |= {
                "fingerprint": fingerprint(request.method, path, body),
                "parts": parts_of(path, body),
            }
        except (TypeError, RecursionError):  # nested too deep to write; the stream matters more
            pass
    return payload
