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
    call_pieces,
    json_text,
    merged,
    pieces,
    remember,
    total,
)

BLOCKED = "the prompt was blocked: "
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,6})\]|\['([^']*)'\]")
_MAX_PATH_STEPS = 64
_MOST_UNREAD = 2**20  # of the events of one call, where only the calls are wanted


class Gemini(Dialect):
    name = "gemini"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._call_count = 0
        self._arguments: Json = {}
        self._size = self._provider_calls = 0
        self._others: dict[str, Gemini] = {}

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
        if data.get("responseId") != self.response_id:
            self.response_id = as_text(data.get("responseId")) or self.response_id
        if data.get("modelVersion") != self.model:
            self.model = as_text(data.get("modelVersion")) or self.model
        usage = data.get("usageMetadata")
        if isinstance(usage, dict):
            if usage.get("promptTokenCount"):
                self.raw_usage = usage
            elif any(key.endswith("TokenCount") for key in usage):
                self.raw_usage = merged(self.raw_usage, usage)
            if tier := usage.get("serviceTier") or usage.get("trafficType"):
                self.service_tier = as_text(tier) or self.service_tier
        feedback = data.get("promptFeedback")
        if feedback and (blocked := as_text(as_object(feedback).get("blockReason"))):
            self.stop_reason, self.ended = blocked, True
            self.outcome, self.why = "refused", f"{BLOCKED}{blocked}"
        found: list[Piece] = []
        candidates = data.get("candidates")
        for candidate in candidates if isinstance(candidates, list) else ():
            if not isinstance(candidate, dict):
                continue
            if not candidate.get("index"):
                found += self._candidate(candidate)
            elif choice := as_count(candidate["index"]):
                found += self._other(choice, candidate)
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
        content, is_wanted = candidate.get("content"), self.wants_content or self.ended
        parts = content.get("parts") if isinstance(content, dict) else None
        for part in parts if isinstance(parts, list) else ():
            if isinstance(part, dict) and (is_wanted or "functionCall" in part):
                found += self._part(part)
                if part.get("text") != "":
                    self.ended = False
            elif isinstance(part, dict):
                self.measure(part.get("text"))
        reason = candidate.get("finishReason")
        if reason and as_text(reason) and reason != "FINISH_REASON_UNSPECIFIED":
            self.end(reason, as_text(candidate.get("finishMessage")))
            self.other_ids = [as_text(candidate.get("continuationToken"))]
        if "groundingMetadata" in candidate:
            found += self._search(as_object(candidate["groundingMetadata"]))
        return found

    def _other(self, choice: int, candidate: Json) -> list[Piece]:
        """Read a further choice. It has calls of its own, and no say in how the stream ends."""
        reader = self._others.get(str(choice)) or Gemini()
        remember(self._others, str(choice), reader)
        reader.wants_content = self.wants_content
        found = reader._candidate(candidate)
        if reader.ended and reader.stop_reason:
            self.stop_further_choice(choice, reader.stop_reason)
        return [piece._replace(choice=choice) for piece in found]

    def _part(self, part: Json) -> list[Piece]:
        found = pieces("reasoning" if part.get("thought") else "text", part.get("text"))
        if isinstance(part.get("functionCall"), dict):
            found += self._call(part["functionCall"])
        call = as_object(part.get("toolCall"))
        if code := part.get("executableCode"):
            call = {"toolType": "code_execution", "args": code}
        self._provider_calls += bool(call)
        key = f"provider {self._provider_calls}"
        name, arguments = call.get("toolType"), call.get("args")
        found += call_pieces(key, name, call.get("id"), arguments, by_provider=True)
        result = as_object(part.get("toolResponse")).get("response")
        if result := result or part.get("codeExecutionResult"):
            found.append(Piece("result", json_text(result), key, by_provider=True))
        return found

    def _search(self, grounding: Json) -> list[Piece]:
        queries, is_first = grounding.get("webSearchQueries"), not self.billed_tools
        if not (queries and isinstance(queries, list)):
            return []
        self.billed_tools = billed_searches(self.model, len(queries))
        if not is_first:
            return []
        found = call_pieces("search", "google_search", None, {"queries": queries}, by_provider=True)
        if sources := grounding.get("groundingChunks"):
            found.append(Piece("result", json_text(sources), "search", by_provider=True))
        return found

    def _call(self, call: Json) -> list[Piece]:
        found = []
        if name := as_text(call.get("name")):
            self._call_count += 1
            self._arguments, self._size = {}, 0
            found += call_pieces(str(self._call_count), name, call.get("id"), None)
        if self.wants_content or self._size <= _MOST_UNREAD:
            self._size += len(json_text(call)) if call.get("willContinue") else 0
            self._arguments |= as_object(call.get("args"))
            for partial in as_objects(call.get("partialArgs")):
                _merge(self._arguments, partial)
        if (name or self._arguments) and not call.get("willContinue"):
            found += pieces("arguments", json_text(self._arguments), str(self._call_count))
            self._arguments = {}
        return found


def billed_searches(model: str | None, queries: int) -> dict[str, int]:
    """Return the searches that are billed. Before Gemini 3, a prompt's all counted as one."""
    is_old = "gemini-1" in (model or "") or "gemini-2" in (model or "")
    return {"web_search_requests": min(queries, 1) if is_old else queries}


def _merge(arguments: Json, partial: Json) -> None:
    """Add a value that Vertex AI has streamed at a JSON path. A string can come in parts."""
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
