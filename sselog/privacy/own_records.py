"""What may be stored in sselog's own records, whose payloads mix its figures with others' text."""

import re
from typing import Any

from sselog import format
from sselog.privacy.policy import Parts, PrivacyPolicy
from sselog.privacy.structure import hidden, structure_of
from sselog.protocol.dialects import event_name, events_of
from sselog.protocol.endpoints import dialect_of, endpoint_of

Payload = dict[str, Any]

_ERROR_KIND = re.compile(r"HTTP \d{3}\b:? ?|[A-Z][A-Za-z]{0,40}(?:Error|Timeout|Exception)\b:? ?")
_TEXT_FREE_HEADERS = ("accept", "anthropic-version", "content-type", "x-stainless-retry-count")
_ORIGIN = re.compile(r"(\w+://[^/?]*)?([^?]*)")


def allowed_payload(policy: PrivacyPolicy, name: str, payload: Payload) -> Payload:
    match name:
        case format.STREAM_START:
            return payload | _start(policy, payload)
        case format.STREAM_END:
            return payload | _end(policy, payload)
        case format.TAGS:
            return {"tags": policy.redacted(payload["tags"])}
        case format.REQUEST_FAILED:
            return {"error": _error(policy, payload["error"])}
        case format.CONTROL:
            return {"text": policy.wire(payload["text"], "")}
        case format.PARTIAL:
            return {"text": hidden(payload["text"])}
    return payload


def allowed_body(policy: PrivacyPolicy, body: Any, parts: Parts) -> Any:
    """Return the structure of a whole response. Its text moves to `parts`, as a stream's does."""
    if not isinstance(body, dict | list):
        return policy.value(body)
    for data in events_of(body) if policy.keeps_text else ():
        parts.text.add(event_name("", data), data)
    return policy.clean_words(structure_of(body, from_provider=True))


def _start(policy: PrivacyPolicy, payload: Payload) -> Payload:
    headers, url = payload["headers"], payload["url"]
    if policy.keeps_text:
        headers, url = policy.value(headers), policy.value(url)
    elif url and (parts := _ORIGIN.match(url)):
        kept = [name for name in _TEXT_FREE_HEADERS if name in headers]
        headers = {name: policy.word(headers[name]) for name in kept}
        path = endpoint_of(parts[2]) if dialect_of(parts[2]) else f"/{hidden(parts[2])}"
        url = f"{policy.word(parts[1])}{path}"
    with_text = ("messages", "params", "context", "typed")
    texts = {key: payload[key] for key in with_text if key in payload}
    words = {"headers": headers, "url": url, "model": policy.word(payload["model"])}
    # A callable may since have learnt of something to take out, so it sees all that is stored.
    texts = {key: policy.value(texts[key], recurs=not policy.may_change_its_mind) for key in texts}
    if agent := payload["agent"]:
        name = policy.value(agent["name"]) if policy.keeps_text else policy.word(agent["name"])
        words["agent"] = agent | {"name": name, "tool_call": policy.word(agent["tool_call"])}
    return texts | words | {"privacy": policy.mode}


def _end(policy: PrivacyPolicy, payload: Payload) -> Payload:
    words = ("model", "stop_reason", "response_id", "service_tier")
    allowed: Payload = {key: policy.word(payload[key]) for key in words}
    usage = structure_of(payload["raw_usage"], from_provider=True)
    allowed["raw_usage"] = policy.clean_words(usage)
    if error := payload["error"]:
        allowed["error"] = _error(policy, error)
    if headers := payload["headers"]:
        allowed["headers"] = {name: _header(policy, name, value) for name, value in headers.items()}
    if choices := payload.get("unfinished_choices"):
        allowed["unfinished_choices"] = {at: policy.word(why) for at, why in choices.items()}
    if "error_body" in payload:
        allowed["error_body"] = policy.value(payload["error_body"])
    return allowed


def _error(policy: PrivacyPolicy, error: str) -> str:
    """Redact an error but for its kind, such as "HTTP 429" or the name of an exception."""
    match = _ERROR_KIND.match(error)
    kind = match[0] if match else ""
    return f"{kind}{policy.value(error[len(kind) :])}"


def _header(policy: PrivacyPolicy, name: str, value: str) -> Any:
    """Return what may stay of a response's header. Only a redirect's target can hold prose."""
    if name == "location":
        return policy.value(value)
    if name.endswith("-cache-status"):  # Portkey's can be two words
        value = value.replace(" ", "-")
    return policy.word(value.partition(";")[0])
