"""Calls that do one task and hold no conversation: reranking, images, speech and the like.

Their answers have few marks of their own, so the request's path says which dialect to expect.
"""

from typing import Any, ClassVar

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    first_count,
    json_text,
    pieces,
    total,
)

_TRANSCRIPTIONS_KEYS = frozenset({
    "duration", "language", "languages", "logprobs", "model", "segments", "task", "text", "usage",
    "words", "x_groq",
})  # fmt: skip


class Task(Dialect):
    """A call that does one task. Its whole body, or its stream's last event, has the usage."""

    has_media: ClassVar[bool] = False  # in its request or its answer
    event_prefixes: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def recognises(cls, event: str, data: Json) -> bool:
        return as_text(data.get("type")).startswith(cls.event_prefixes)

    def feed(self, event: str, data: Json) -> list[Piece]:
        self.note(data)
        kind = as_text(data.get("type"))
        if not kind or kind.endswith((".completed", ".done")):
            self.raw_usage, self.ended = self.reported(data) or None, True
        return self.content(kind, data)

    def reported(self, data: Json) -> Json:
        """Return the provider's own usage in a body or a last event."""
        return as_object(data.get("usage"))

    def content(self, kind: str, data: Json) -> list[Piece]:
        """Return the text that a body or an event adds, for a task whose answer has any."""
        return []

    def usage(self, raw: Json) -> Usage | None:
        """Convert the usage. Return None if it is in other units, such as seconds or pages."""
        output = first_count(raw.get("output_tokens"), raw.get("completion_tokens"))
        prompt = first_count(raw.get("input_tokens"), raw.get("prompt_tokens"))
        if prompt is None and output is None:  # rerankers and Google's decisions
            prompt = first_count(raw.get("total_tokens"), raw.get("total_input_tokens"))
            output = total(raw.get("total_output_tokens"), raw.get("total_thought_tokens"))
        if prompt is None:
            return None
        details = as_object(raw.get("input_tokens_details"))
        return Usage(
            input_tokens=prompt,
            output_tokens=output or 0,
            cache_read_tokens=first_count(
                details.get("cached_tokens"), raw.get("total_cached_tokens")
            ),
            cache_write_tokens=as_count(details.get("cache_write_tokens")),
            reasoning_tokens=None,
        )


class Rerank(Task):
    name = "rerank"

    def reported(self, data: Json) -> Json:
        return as_object(data.get("usage") or as_object(data.get("meta")).get("billed_units"))


class Images(Task):
    name = "images"
    has_media = True
    event_prefixes = ("image_generation.", "image_edit.")

    def reported(self, data: Json) -> Json:
        usage = as_object(data.get("usage"))
        if "output_tokens" in usage:  # some models have another price for text
            return {"output_tokens_details": {"image_tokens": usage["output_tokens"]}} | usage
        made: Any = data.get("data") or data.get("predictions") or data.get("images")
        return usage or ({"images": len(made)} if isinstance(made, list) else {})


class Speech(Task):
    name = "speech"
    has_media = True
    event_prefixes = ("speech.audio.",)


class Transcription(Task):
    name = "transcription"
    has_media = True
    event_prefixes = ("transcript.text.", "transcription.")

    def __init__(self) -> None:
        super().__init__()
        self._has_streamed = False

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        is_one = isinstance(body.get("text"), str) and body.keys() <= _TRANSCRIPTIONS_KEYS
        return [body] if is_one else []

    def reported(self, data: Json) -> Json:
        duration = {"seconds": data["duration"]} if "duration" in data else {}
        return as_object(data.get("usage")) or duration

    def content(self, kind: str, data: Json) -> list[Piece]:
        if kind.endswith(".delta"):
            self._has_streamed = True
            return pieces("text", data.get("delta") or data.get("text"))
        return pieces("text", data.get("text")) if self.ended and not self._has_streamed else []


class Ocr(Task):
    name = "ocr"
    has_media = True

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        return [body] if "pages" in body and "usage_info" in body else []

    def reported(self, data: Json) -> Json:
        return as_object(data.get("usage_info"))

    def content(self, kind: str, data: Json) -> list[Piece]:
        pages = (as_text(page.get("markdown")) for page in as_objects(data.get("pages")))
        return pieces("text", "\n\n".join(pages))


class Decisions(Task):
    name = "decisions"

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        return [body] if "answers" in body and "usage" in body else []

    def content(self, kind: str, data: Json) -> list[Piece]:
        return pieces("text", json_text(data["answers"])) if data.get("answers") else []


TASKS: tuple[type[Task], ...] = (Rerank, Images, Speech, Transcription, Ocr, Decisions)
WITH_MEDIA = frozenset(task.name for task in TASKS if task.has_media)
