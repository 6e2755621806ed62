"""Gemini `streamGenerateContent`. Ends when the latest content carries a finish reason.

A reason can also come in mid-answer, around code execution. Usage is cumulative, and reports
thoughts and tool-use prompts beside the main counts.
"""

import re
from typing import Any

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    json_text,
    pieces,
    total,
)

_FAILURES = (
    "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS", "UNEXPECTED_TOOL_CALL",
)  # fmt: skip
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,6})\]|\['([^']*)'\]")
_MAX_PATH_STEPS = 64


class Gemini(Dialect):
    name = "gemini"

    def __init__(self) -> None:
        super().__init__()
        self._call_count = 0
        self._arguments: Json = {}

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        data = as_object(data.get("response")) or data
        return (
            "usageMetadata" in data
            or "promptFeedback" in data
            or any(
                "parts" in as_object(candidate.get("content")) or "finishReason" in candidate
                for candidate in as_objects(data.get("candidates"))
            )
        )

    def feed(self, event: str, data: Json) -> list[Piece]:
        if "response" in data:  # Code Assist wraps each chunk
            data = as_object(data["response"]) or data
        self.model = as_text(data.get("modelVersion")) or self.model
        usage = as_object(data.get("usageMetadata"))
        if "promptTokenCount" in usage or any(key.endswith("TokenCount") for key in usage):
            self.raw_usage = usage
        feedback = data.get("promptFeedback")
        if feedback and (blocked := as_text(as_object(feedback).get("blockReason"))):
            self.stop_reason, self.ended = blocked, True
            self.error = f"the prompt was blocked: {blocked}"
        found: list[Piece] = []
        for candidate in as_objects(data.get("candidates")):
            if not candidate.get("index"):
                found += self._candidate(candidate)
        return found

    def usage(self, raw: Json) -> Usage:
        thoughts = as_count(raw.get("thoughtsTokenCount"))
        answer = raw.get("candidatesTokenCount", None if thoughts is None else 0)
        return Usage(
            input_tokens=total(raw.get("promptTokenCount"), raw.get("toolUsePromptTokenCount")),
            output_tokens=total(answer, thoughts),
            cache_read_tokens=as_count(raw.get("cachedContentTokenCount")),
            cache_write_tokens=None,
            reasoning_tokens=thoughts,
        )

    def _candidate(self, candidate: Json) -> list[Piece]:
        found: list[Piece] = []
        content = candidate.get("content") if self.wants_content or self.ended else None
        for part in as_objects(as_object(content).get("parts")) if content else ():
            found += pieces("reasoning" if part.get("thought") else "text", part.get("text"))
            if isinstance(part.get("functionCall"), dict):
                found += self._call(part["functionCall"])
            if part.get("text") != "":
                self.ended = False
        reason = as_text(candidate.get("finishReason"))
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            self.stop_reason, self.ended, self.hit_limit = reason, True, reason == "MAX_TOKENS"
            if reason in _FAILURES:
                self.error = as_text(candidate.get("finishMessage")) or reason
        return found

    def _call(self, call: Json) -> list[Piece]:
        found = []
        if name := as_text(call.get("name")):
            self._call_count += 1
            self._arguments = {}
            found.append(
                Piece("call", name, str(self._call_count), as_text(call.get("id")) or None)
            )
        self._arguments |= as_object(call.get("args"))
        for partial in as_objects(call.get("partialArgs")):
            _merge(self._arguments, partial)
        if (name or self._arguments) and not call.get("willContinue"):
            found += pieces("arguments", json_text(self._arguments), str(self._call_count))
            self._arguments = {}
        return found


def _merge(arguments: Json, partial: Json) -> None:
    """Vertex AI streams arguments as values at JSON paths, and strings there in parts."""
    steps = [
        int(index) if index else name or quoted
        for name, index, quoted in _PATH_STEP.findall(as_text(partial.get("jsonPath")))
    ]
    if not 0 < len(steps) <= _MAX_PATH_STEPS:
        return
    node: Any = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(node, list) and isinstance(step, int) and step <= len(node):
            node += [None] * (step == len(node))
        elif isinstance(node, dict) and isinstance(step, str):
            node.setdefault(step, None)
        else:
            return
        parent: Any = node
        if following is not None:
            node = parent[step] = parent[step] or ([] if isinstance(following, int) else {})
        elif "stringValue" in partial:
            parent[step] = as_text(parent[step]) + as_text(partial["stringValue"])
        else:
            parent[step] = partial.get("numberValue", partial.get("boolValue"))
