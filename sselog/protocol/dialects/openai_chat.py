"""OpenAI Chat Completions, and the servers that imitate it.

Ends with `[DONE]`, or once every choice has a finish reason: some servers send only one of
the two. The answer is choice 0; the pieces of any other name their choice.
"""

from typing import Any

from sselog.format import parse_json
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
    describe_error,
    first_count,
    json_text,
    merged,
    pieces,
    remember,
    with_reasoning,
)
from sselog.protocol.dialects.stop_reasons import OUTCOMES

_BAD_ENDS = ("length", "refused", "error", "truncated")
_PERPLEXITYS_KEYS = frozenset({"citation_tokens", "num_search_queries", "search_context_size"})


class OpenAIChat(Dialect):
    name = "openai-chat"
    counts_tokens = True
    ends_with_done = True

    def __init__(self) -> None:
        super().__init__()
        self._unfinished: set[int] = set()
        self._choices: dict[str, _Choice] = {}

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        if data.get("object") in ("chat.completion.chunk", "text_completion"):
            return True
        return any("delta" in choice for choice in as_objects(data.get("choices")))

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        choices = as_objects(body.get("choices"))
        if not choices and body.get("object") not in ("chat.completion", "text_completion"):
            return []
        deltas = [
            {"index": at} | each | {"delta": _as_delta(each)} for at, each in enumerate(choices)
        ]
        return [body | {"choices": deltas}]

    def feed(self, event: str, data: Json) -> list[Piece]:
        """Take one chunk. This runs for every event, so the common path avoids calls."""
        get = data.get
        if (
            get("id") != self.response_id
            or get("model") != self.model
            or get("service_tier") != self.service_tier
        ):
            self.note(data)
        if "x_groq" in data:
            self._note_groqs_report(as_object(data["x_groq"]))
        if usage := get("usage"):
            self._note_usage(usage)
        found: list[Piece] = []
        choices = get("choices")
        for choice in choices if isinstance(choices, list) else ():
            if not isinstance(choice, dict):
                continue
            given = choice.get("index")
            index = (as_count(given) or 0) if given else 0
            if "usage" in choice:
                self._note_usage(choice["usage"])
            if "error" in choice and choice["error"] and not choice.get("finish_reason"):
                self.error = self.error or describe_error(choice["error"])
            delta, content = choice.get("delta"), None
            if self.wants_content or self.ended:
                content = self._content(index, choice)
            elif not isinstance(delta, dict):
                self.measure(choice.get("text"))
            elif delta.get("tool_calls") or "function_call" in delta or delta.get("refusal"):
                content = self._content(index, choice)  # The writer needs even these.
            else:
                self.measure(_text_in(delta))
            if content:
                found += content
            reason = choice.get("finish_reason")
            if reason and isinstance(reason, str):
                self._finish(index, _real_reason(reason, choice), choice.get("error"))
            elif content or not self.ended:  # filter reports trail the finish, and add nothing
                self._unfinished.add(index)
                self.ended = False
        return found

    def usage(self, raw: Json) -> Usage:
        given = as_object(raw.get("prompt_tokens_details"))
        made = as_object(raw.get("completion_tokens_details"))
        prompt, output = as_count(raw.get("prompt_tokens")), as_count(raw.get("completion_tokens"))
        reasoning = first_count(made.get("reasoning_tokens"), raw.get("reasoning_tokens"))
        stated = as_count(raw.get("total_tokens"))
        if reasoning is None and prompt and stated and "gemini" in (self.model or ""):
            # Gemini's endpoint counts thoughts in the total and nowhere else.
            reasoning = as_count(stated - prompt - (output or 0)) or None
        if reasoning and not _PERPLEXITYS_KEYS.isdisjoint(raw):
            output, stated = as_count((output or 0) + reasoning), None  # its total lacks them too
        return Usage(
            input_tokens=prompt,
            output_tokens=with_reasoning(prompt, output, reasoning, stated),
            cache_read_tokens=first_count(
                given.get("cached_tokens"),
                raw.get("prompt_cache_hit_tokens"),
                raw.get("cached_tokens"),
                raw.get("cache_read_input_tokens"),
            ),
            cache_write_tokens=first_count(
                given.get("cache_write_tokens"),
                given.get("cache_creation_input_tokens"),
                raw.get("cache_creation_input_tokens"),
            ),
            reasoning_tokens=reasoning,
        )

    def _note_groqs_report(self, report: Json) -> None:
        """Groq says here why it stopped a stream early, and may give its usage nowhere else."""
        self._note_usage(report.get("usage"))
        if report.get("error"):
            self.error = self.error or describe_error(report["error"])

    def _note_usage(self, reported: Any) -> None:
        usage = as_object(reported)
        if not usage:
            return
        is_whole = usage.get("prompt_tokens") and usage.get("completion_tokens")
        if self.raw_usage and not is_whole:
            usage = merged(self.raw_usage, usage)
        self.raw_usage = usage

    def _finish(self, index: int, reason: str, error: Any) -> None:
        self._unfinished.discard(index)
        self.ended = not self._unfinished
        message = as_text(as_object(error).get("message"))
        if index == 0:
            self.stop(reason, message)
        elif OUTCOMES.get(reason) == "error":
            self.error = self.error or message or reason
        else:
            self.stop_further_choice(index, reason)

    def _content(self, index: int, choice: Json) -> list[Piece]:
        reader = self._choices.get(str(index))
        if reader is None:
            reader = _Choice()
            remember(self._choices, str(index), reader)
        found = reader.content(choice)
        if index:
            return [piece._replace(choice=index) for piece in found]
        self.declined |= any(piece.kind == "refusal" for piece in found)
        return found


def _text_in(delta: Json) -> Any:
    return delta.get("content") or delta.get("reasoning_content") or delta.get("reasoning")


def _real_reason(reason: str, choice: Json) -> str:
    """Return the finish reason. OpenRouter can say "stop" beside a native one that is a failure."""
    native = as_text(choice.get("native_finish_reason"))
    hides_a_failure = OUTCOMES.get(reason) == "complete" and OUTCOMES.get(native) in _BAD_ENDS
    return native if hides_a_failure else reason


def _as_delta(choice: Json) -> Json:
    message = as_object(choice.get("message"))
    if calls := as_objects(message.get("tool_calls")):
        return message | {"tool_calls": [call | {"index": at} for at, call in enumerate(calls)]}
    return message


class _Choice:
    """Reads the deltas of one choice."""

    def __init__(self) -> None:
        self._calls = _ToolCalls()
        self._in_thought = False

    def content(self, choice: Json) -> list[Piece]:
        delta = as_object(choice.get("delta"))
        reasoning = as_text(delta.get("reasoning_content")) or as_text(delta.get("reasoning"))
        reasoning = reasoning or "".join(
            as_text(detail.get("text") or detail.get("summary"))
            for detail in as_objects(delta.get("reasoning_details"))
        )
        found = pieces("reasoning", reasoning)
        if self._in_thought or "extra_content" in delta:
            found += self._marked_content(delta)
        else:
            found += pieces_in(delta.get("content") if delta else choice.get("text"))
        if "audio" in delta:
            found += pieces("text", as_object(delta["audio"]).get("transcript"))
        found += pieces("refusal", delta.get("refusal"))
        for call in as_objects(delta.get("tool_calls")):
            found += self._calls.add(call)
        if isinstance(delta.get("function_call"), dict):
            found += self._calls.add({"function": delta["function_call"]})
        return found

    def _marked_content(self, delta: Json) -> list[Piece]:
        """Gemini's endpoint marks thoughts, and closes their tag in the answer's first delta."""
        text = as_text(delta.get("content"))
        if as_object(as_object(delta.get("extra_content")).get("google")).get("thought"):
            thought, closed, answer = text.removeprefix("<thought>").partition("</thought>")
            self._in_thought = not closed
            return pieces("reasoning", thought) + pieces("text", answer)
        if self._in_thought and text:
            self._in_thought = False
            return pieces("text", text.removeprefix("</thought>"))
        return pieces_in(delta.get("content"))


class _ToolCalls:
    """Tells which call a delta belongs to. Servers reuse, or leave out, both indexes and ids."""

    def __init__(self) -> None:
        self._at_index: dict[str, tuple[str, str]] = {}  # the latest (call, id)
        self._by_id: dict[str, str] = {}
        self._index = ""
        self._count = 0
        self._came_whole = ""  # the latest call that had no id and all its arguments at once

    def add(self, delta: Json) -> list[Piece]:
        function = as_object(delta.get("function") or delta.get("custom"))
        name, call_id = as_text(function.get("name")), as_text(delta.get("id"))
        given = function.get("arguments", function.get("input"))
        arguments = "" if given is None else json_text(given)
        if delta.get("index") is not None:
            self._index = str(delta["index"])
        return call_pieces(self._call_of(name, call_id, arguments), name, call_id, arguments)

    def _call_of(self, name: str, call_id: str, arguments: str) -> str:
        index = self._index
        call, known_id = self._at_index.get(index, ("", ""))
        if call_id and known_id and call_id != known_id:
            # A new id at the same index is another call, unless it has no name to go with it.
            call = self._by_id.get(f"{index}:{call_id}", "" if name else call)
        elif name and arguments and call == self._came_whole:
            call = ""
        if not call:
            self._count += 1
            call = str(self._count)
            remember(self._by_id, f"{index}:{call_id}", call)
            if not call_id and isinstance(parse_json(arguments), dict):
                self._came_whole = call
        remember(self._at_index, index, (call, call_id or known_id))
        return call


def pieces_in(content: Any) -> list[Piece]:
    """Return the text and the reasoning of a `content`, which is a string or a list of parts."""
    found = pieces("text", content)
    for part in as_objects(content):
        thinking = part.get("thinking")
        thinking = as_text(thinking) or "".join(
            as_text(inner.get("text")) for inner in as_objects(thinking)
        )
        found += pieces("reasoning", thinking) or pieces("text", part.get("text"))
    return found
