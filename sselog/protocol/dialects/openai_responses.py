"""OpenAI Responses. Ends with `response.completed`, `.incomplete`, `.failed` or `.cancelled`.

Content arrives as deltas, again in each finished item, and once more in the final response.
Any of the three can be missing, so a later form counts only where no earlier one came.
"""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Kind,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    call_pieces,
    describe_error,
    pieces,
    remember,
    with_reasoning,
)
from sselog.protocol.dialects.responses_items import (
    client_arguments,
    is_clients_call,
    is_providers_work,
    is_result,
    providers_call,
    result_in,
    tool_of,
)
from sselog.protocol.dialects.stop_reasons import OUTCOMES

_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.audio.transcript.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "arguments",
}
_SPEECH = frozenset(name for name, kind in _DELTAS.items() if kind in ("text", "reasoning"))
_ITEM_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning"}
ENDINGS = (
    "response.completed", "response.incomplete", "response.failed", "response.cancelled",
    "response.done",
)  # fmt: skip
STEER_FAILED = "response.steer.failed"
INCOMPLETE = "incomplete: "


class OpenAIResponses(Dialect):
    name = "openai-responses"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[str, str] = {}  # an item's id, or its position, to one key for it
        self._calls: dict[str, str] = {}  # a `call_id`, to the key of the item that made the call
        self._latest = ""
        self._streamed: set[str] = set()
        self._kinds_seen: set[str] = set()

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        kind = as_text(data.get("type")) or event
        return kind in _DELTAS or (
            kind.startswith("response.") and ("response" in data or "item" in data)
        )

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        is_one = body.get("object") == "response" or isinstance(body.get("output"), list)
        return [{"type": "response.completed", "response": body}] if is_one else []

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind = as_text(data.get("type")) or event
        if kind in _SPEECH and not self.wants_content:
            self.measure(data.get("delta"))
            return []
        if kind in _DELTAS:
            return self._content(_DELTAS[kind], data.get("delta"), self._key(data, {}))
        if kind == "response.function_call_arguments.done":
            key = self._key(data, {})
            fresh = key not in self._streamed
            return self._content("arguments", data.get("arguments"), key) if fresh else []
        if kind in ("response.output_item.added", "response.output_item.done"):
            item = as_object(data.get("item"))
            return self._item(item, self._key(data, item), done=kind.endswith("done"))
        response = as_object(data.get("response"))
        self.note(response)
        self.raw_usage = as_object(response.get("usage")) or self.raw_usage
        return self._end(kind, response) if kind in ENDINGS else []

    def is_failure(self, data: Json) -> bool:
        """Return False for a steering message that is turned down, as the response goes on."""
        return data.get("type") != STEER_FAILED

    def usage(self, raw: Json) -> Usage:
        given = as_object(raw.get("input_tokens_details"))
        made = as_object(raw.get("output_tokens_details"))
        prompt, output = as_count(raw.get("input_tokens")), as_count(raw.get("output_tokens"))
        reasoning = as_count(made.get("reasoning_tokens"))
        return Usage(
            input_tokens=prompt,
            output_tokens=with_reasoning(prompt, output, reasoning, raw.get("total_tokens")),
            cache_read_tokens=as_count(given.get("cached_tokens")),
            cache_write_tokens=as_count(given.get("cache_write_tokens")),
            reasoning_tokens=reasoning,
        )

    def _key(self, data: Json, item: Json) -> str:
        """Return one key for all the events of an item.

        Servers leave out the position or the id, and some change ids between events.
        """
        position = as_count(data.get("output_index"))
        item_id = as_text(data.get("item_id") or item.get("id") or item.get("call_id"))
        names = ([] if position is None else [f"#{position}"]) + ([item_id] if item_id else [])
        opens = data.get("type") == "response.output_item.added"
        known = [self._items[name] for name in names if name in self._items and not opens]
        if known:
            self._latest = known[0]
        elif names or opens:
            self._latest = f"{len(self._items)}:{item_id}"
        self._items |= dict.fromkeys(names, self._latest)
        return self._latest

    def _content(self, kind: Kind, text: object, key: str) -> list[Piece]:
        if found := pieces(kind, text, key if kind == "arguments" else ""):
            self._streamed.add(key)
            self.declined |= kind == "refusal"
            self._kinds_seen.add("text" if kind == "refusal" else kind)
        return found

    def _item(self, item: Json, key: str, *, done: bool) -> list[Piece]:
        found = []
        wanted = done and key not in self._streamed
        if is_clients_call(item):
            self._kinds_seen.add("call")
            call_id = item.get("call_id", item.get("id") if "server_label" in item else None)
            remember(self._calls, as_text(call_id), key)
            found += call_pieces(key, tool_of(item), call_id, None)
            if wanted:
                found += self._content("arguments", client_arguments(item), key)
        elif wanted and is_providers_work(item):
            self._streamed.add(key)
            self._kinds_seen.add("provider")
            found += self._providers_work(item, key)
        elif wanted and (kind := _ITEM_KINDS.get(as_text(item.get("type")))):
            for part in as_objects(item.get("content")) or as_objects(item.get("summary")):
                found += self._content(kind, part.get("text") or part.get("transcript"), key)
                found += self._content("refusal", part.get("refusal"), key)
        return found

    def _providers_work(self, item: Json, key: str) -> list[Piece]:
        """Return a hosted tool's call and result, which may come in one item or in two."""
        call_id = as_text(item.get("call_id"))
        if call_id and call_id in self._calls and is_result(item):
            return result_in(item, self._calls[call_id])
        remember(self._calls, call_id, key)
        return providers_call(item, key) + result_in(item, key)

    def _end(self, kind: str, response: Json) -> list[Piece]:
        status = as_text(response.get("status")) or kind.removeprefix("response.")
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        self.error = self.error or _error_at_the_end(response, status, reason)
        self.end(reason if reason in OUTCOMES else status)
        self.stop_reason = status
        output = as_objects(response.get("output"))
        self.other_ids = [as_text(item.get("id")) for item in output[-4:]]
        self._count_searches(output, as_object(response.get("tool_usage")))
        return self._not_streamed(output)

    def _count_searches(self, output: list[Json], reported: Json) -> None:
        searches = [
            item.get("type")
            for item in output
            if item.get("status") != "failed"
            and as_object(item.get("action")).get("type", "search") == "search"
        ]
        billed = as_count(as_object(reported.get("web_search")).get("num_requests"))
        self.billed_tools = {
            "web_search_requests": searches.count("web_search_call") if billed is None else billed,
            "file_search_requests": searches.count("file_search_call"),
        }

    def _not_streamed(self, output: list[Json]) -> list[Piece]:
        """Return the content of the final response that no earlier event had.

        It goes by kind, since the final list may have other ids and positions than the events.
        """
        seen, found = set(self._kinds_seen), []
        for at, item in enumerate(output):
            kind = _ITEM_KINDS.get(as_text(item.get("type")), "arguments")
            if ("provider" if is_providers_work(item) else kind) not in seen:
                announced = kind == "arguments" and "call" in seen
                key = self._items.get(as_text(item.get("id")), self._items.get(f"#{at}"))
                found += self._item(item, key if announced and key else f"final {at}", done=True)
        return found


def _error_at_the_end(response: Json, status: str, reason: str) -> str | None:
    if response.get("error"):
        return describe_error(response["error"])
    if status in ("failed", "cancelled"):
        return describe_error(status)
    if status == "incomplete" and reason not in OUTCOMES:
        return INCOMPLETE + (reason or "no reason given")
    return None
