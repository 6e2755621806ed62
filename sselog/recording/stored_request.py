"""What is kept of the request that caused a stream. The setting `requests` decides."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any

from sselog import format
from sselog.events.event import Event, wrap
from sselog.events.masking import Masking
from sselog.events.sessions import TurnRef
from sselog.events.size_cap import roughly_fitted
from sselog.large_json import (
    LARGE,
    is_deeper_than,
    is_large,
    lost_in_parsing,
    weight_of,
    with_strings_cut,
    write_json,
)
from sselog.protocol import endpoints, requests
from sselog.protocol.dialects.tasks import WITH_MEDIA
from sselog.protocol.fingerprint import fingerprint, fingerprint_of_bytes, parts_of
from sselog.protocol.http import MAX_RECORDED, Request
from sselog.protocol.left_out import without_body_credentials, without_embedded_texts
from sselog.protocol.media import without_media
from sselog.protocol.options import options_of
from sselog.protocol.request_parts import Split, id_of
from sselog.recording.sequencer import Sequencer
from sselog.sink.parts import Needs

if TYPE_CHECKING:
    from sselog.privacy import PrivacyPolicy

_DEEPEST = 90  # a record holds 100 levels, and takes some of them itself
_TOO_LARGE = (
    f"a request's body was left out, because it takes over {MAX_RECORDED >> 20} MiB. "
    "The call and its answer are recorded."
)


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
    masking = sequencer.masking
    payload = facts | _describe(request, keep)
    if task and keep == "new":
        payload["messages"] = [{"role": "user", "content": task}]
    if policy:
        from sselog.privacy import allowed_payload

        payload = allowed_payload(policy, format.STREAM_START, payload)
    payload = masking.value(payload | {"context": masking.by_name(payload["context"])})
    if request and (policy is None or policy.keeps_text):
        payload |= _digests_of(request, policy, masking)
    cap = sequencer.settings.max_event_bytes
    payload = roughly_fitted(payload, cap)

    def start(stored: dict[str, Any]) -> Event:
        if "body" in stored and request and (altered := lost_in_parsing(request.content or b"")):
            stored["altered"] = altered
        data = wrap(format.STREAM_START, payload | {"request": stored})
        return Event(format.STREAM_START, data, ref.session.sid, stream)

    omitted = _why_omitted(request, keep, facts.get("direction") == "served")
    if request is None or omitted:
        sequencer.write(start({"omitted": omitted}), ref, True)
        if omitted == "too_large":
            sequencer.notices.faults += 1
            sequencer.notices.sparingly("too large", _TOO_LARGE)
        return
    try:
        body = _allowed_body(request, keep, policy, sequencer.stored_parts)
        body = masking.value(body, is_small=request.is_small)
        if is_deeper_than(body, _DEEPEST):
            raise RecursionError
        if (weight := weight_of(body)) > LARGE:
            body = with_strings_cut(body, max(cap, LARGE))
            weight = weight_of(body)
        split = Split(body, sequencer.stored_parts, payload["messages"], is_small=weight <= LARGE)
        may_fit = not is_large(split.parts)
        event = start({"body": split.root, "parts": split.parts}) if may_fit else None
        brought, expected = frozenset(split.parts), frozenset(split.reused)
        if not (event and sequencer.fits(event, ref)):  # then the sink writes the parts apart
            event, brought, expected = start({"body": split.root}), frozenset(), brought | expected
        needs = Needs(body, weight, brought, expected)
    except (TypeError, RecursionError):  # the stream matters more
        event, needs = start({"omitted": "too_deep"}), None
    sequencer.write(event, ref, True, needs=needs)


def _why_omitted(request: Request | None, keep: str, is_served: bool) -> str | None:
    if keep == "none":
        return "setting"
    if is_served and keep != "full":
        return "served"
    if request and request.is_too_large:
        return "too_large"
    if request is None or not request.is_whole:
        return "unseen"
    if request.dialect == endpoints.OTHER:  # such a body may set up credentials
        return "no_model"
    if keep == "full" or request.is_model_call:
        return None
    names_a_model = endpoints.model_of(request.path, request.body)  # at a path that we do not know
    return None if names_a_model and requests.messages_of(request.body) else "no_model"


def _allowed_body(
    request: Request, keep: str, policy: "PrivacyPolicy | None", stored: Container[str]
) -> Any:
    body = without_body_credentials(request.body)
    if request.dialect == endpoints.EMBEDDINGS and keep != "full":
        body = without_embedded_texts(body)
    if request.dialect in WITH_MEDIA and keep != "full":
        body = without_media(body)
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
        if isinstance(item, dict) and id_of(write_json(item)) in stored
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


def _describe(request: Request | None, keep: str) -> dict[str, Any]:
    """The keys of `sselog.stream_start` that sum it up. `keep` is the setting `requests`."""
    payload: dict[str, Any] = dict.fromkeys(
        ("method", "url", "model", "headers", "messages", "fingerprint", "parts")
    )
    if request is None:
        return payload
    payload |= {
        "method": request.method,
        "url": request.url,
        "model": endpoints.model_of(request.path, request.body),
        "headers": request.headers,
    }
    if request.dialect == endpoints.OTHER:
        return payload
    if keep != "none" and request.is_model_call and (options := options_of(request.body)):
        payload["options"] = options
    messages = requests.messages_of(request.body)
    if keep == "new" and request.dialect not in endpoints.WITHOUT_A_PROMPT:
        payload["messages"] = requests.new_messages(messages)
    elif keep == "full":
        params = without_body_credentials(requests.params_of(request.body))
        payload |= {"messages": messages, "params": params}
    return payload


def _digests_of(
    request: Request, policy: "PrivacyPolicy | None", masking: Masking
) -> dict[str, Any]:
    """They are taken over what may be stored, so that nobody can test a guess against them."""
    method, path, body = request.method, request.target, request.body
    if not request.is_whole:
        content = request.content
        return {"fingerprint": fingerprint_of_bytes(method, path, content)} if content else {}
    if policy:
        path, body = policy.value(path), policy.value(body, recurs=True)
    body = masking.value(body, is_small=request.is_small)
    try:
        return {
            "fingerprint": fingerprint(method, path, body, is_small=request.is_small),
            "parts": parts_of(path, body, is_small=request.is_small),
        }
    except (TypeError, RecursionError):  # nested too deep to write; the stream matters more
        return {}
