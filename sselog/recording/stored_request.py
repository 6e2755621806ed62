"""What is kept of the request that caused a stream. docs/requests.md has the rules."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any

import orjson

from sselog import format
from sselog.events.event import Event, wrap
from sselog.events.sessions import TurnRef
from sselog.protocol import requests
from sselog.protocol.fingerprint import fingerprint, parts_of
from sselog.protocol.http import Request
from sselog.protocol.left_out import without_body_credentials, without_embedded_texts
from sselog.protocol.request_parts import Split, id_of
from sselog.recording.sequencer import Sequencer
from sselog.sink.parts import Needs

if TYPE_CHECKING:
    from sselog.privacy import PrivacyPolicy

_SPARE_DEPTH = 254 - 90  # a record holds 100 levels, and takes some of them itself


def write_start(
    sequencer: Sequencer,
    request: Request | None,
    facts: dict[str, Any],
    ref: TurnRef,
    stream: str,
    task: str | None = None,
) -> None:
    """Writes `sselog.stream_start`. `facts` are its keys that do not describe the request.

    `task` is a sub-agent's, where it is known apart from all that its agent puts around it.
    """
    policy, keep = sequencer.policies.of(ref.session.sid), sequencer.settings.requests
    payload = facts | _describe(request, keep, policy)
    if task and keep == "new":
        payload["messages"] = [{"role": "user", "content": task}]
    if policy:
        from sselog.privacy import allowed_payload

        payload = allowed_payload(policy, format.STREAM_START, payload)

    def start(stored: dict[str, Any]) -> Event:
        data = wrap(format.STREAM_START, payload | {"request": stored})
        return Event(format.STREAM_START, data, ref.session.sid, stream)

    omitted = _why_omitted(request, keep, facts.get("direction") == "served")
    if request is None or omitted:
        sequencer.write(start({"omitted": omitted}), ref, True)
        return
    try:
        body = _allowed_body(request, keep, policy, sequencer.stored_parts)
        text = _unless_too_deep(body)
        split = Split(body, sequencer.stored_parts, payload["messages"])
        event = start({"body": split.root, "parts": split.parts})
        brought, expected = frozenset(split.parts), frozenset(split.reused)
        if not sequencer.fits(event, ref):  # then the sink gives the parts records of their own
            event, brought, expected = start({"body": split.root}), frozenset(), brought | expected
        needs = Needs(text, brought, expected)
    except (TypeError, RecursionError):  # the stream matters more
        event, needs = start({"omitted": "too_deep"}), None
    sequencer.write(event, ref, True, needs=needs)


def _why_omitted(request: Request | None, keep: str, is_served: bool) -> str | None:
    if keep == "none":
        return "setting"
    if is_served and keep != "full":
        return "served"
    if request is None or not request.is_whole:
        return "unseen"
    if keep == "full" or request.is_model_call:
        return None
    names_a_model = requests.model_of(request.path, request.body)  # at a path that we do not know
    return None if names_a_model and requests.messages_of(request.body) else "no_model"


def _unless_too_deep(body: Any) -> bytes:
    """Its JSON, or a TypeError. Using up orjson's own limit is quicker than a walk."""
    for _ in range(_SPARE_DEPTH):
        body = [body]
    return orjson.dumps(body)[_SPARE_DEPTH:-_SPARE_DEPTH]


def _allowed_body(
    request: Request, keep: str, policy: "PrivacyPolicy | None", stored: Container[str]
) -> Any:
    body = without_body_credentials(request.body)
    if request.dialect == requests.EMBEDDINGS and keep != "full":
        body = without_embedded_texts(body)
    if policy is None:
        return body
    allowed = policy.value(body, recurs=True)
    if policy.keeps_text and policy.may_change_its_mind:
        return _judged_anew(policy, body, allowed, stored)
    return allowed


def _judged_anew(policy: "PrivacyPolicy", body: Any, earlier: Any, stored: Container[str]) -> Any:
    """A callable may since have learnt something, so it sees all but the items in the log."""
    if not (isinstance(body, dict) and isinstance(earlier, dict)):
        return policy.value(body)
    settled = {
        (key, at): item
        for key, items in earlier.items()
        if isinstance(items, list)
        for at, item in enumerate(items)
        if isinstance(item, dict) and id_of(orjson.dumps(item)) in stored
    }

    def swapped(members: dict[str, Any], items: dict[tuple[str, int], Any]) -> dict[str, Any]:
        return {
            key: [items.get((key, at), item) for at, item in enumerate(value)]
            if isinstance(value, list)
            else value
            for key, value in members.items()
        }

    rest = policy.value(swapped(body, dict.fromkeys(settled)))
    return swapped(rest, settled) if isinstance(rest, dict) else rest


def _describe(request: Request | None, keep: str, policy: "PrivacyPolicy | None") -> dict[str, Any]:
    """The keys of `sselog.stream_start` that sum it up. `keep` is the setting `requests`."""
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
        params = without_body_credentials(requests.params_of(request.body))
        payload |= {"messages": messages, "params": params}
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
