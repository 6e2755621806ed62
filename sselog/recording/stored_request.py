"""What is kept of the request that caused a stream."""

from typing import TYPE_CHECKING, Any

from sselog import format
from sselog.events.sessions import TurnRef
from sselog.protocol import requests
from sselog.protocol.fingerprint import fingerprint, parts_of
from sselog.protocol.http import Request
from sselog.recording.sequencer import Sequencer

if TYPE_CHECKING:
    from sselog.privacy import PrivacyPolicy


def write_start(
    sequencer: Sequencer, request: Request | None, facts: dict[str, Any], ref: TurnRef, stream: str
) -> None:
    """Writes `sselog.stream_start`. `facts` are its keys that do not describe the request."""
    policy = sequencer.policies.of(ref.session.sid)
    described = _describe(request, sequencer.settings.requests, policy)
    sequencer.write_own(format.STREAM_START, facts | described, ref, stream)


def _describe(request: Request | None, keep: str, policy: "PrivacyPolicy | None") -> dict[str, Any]:
    """Its part of `sselog.stream_start`. `keep` is the setting `requests`."""
    payload: dict[str, Any] = dict.fromkeys(
        ("method", "url", "model", "headers", "messages", "fingerprint", "parts")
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
    if keep == "new" and request.dialect != requests.EMBEDDINGS:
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
