"""A session's handle."""

import logging
import os
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self, overload

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from sselog.events.calls import LOUD_LEVELS
from sselog.events.event import as_id
from sselog.events.sessions import new_id
from sselog.events.values import to_json, to_text
from sselog.format import USER_MESSAGE, parse_json
from sselog.notices import Notices
from sselog.recording import binding, chain
from sselog.recording.iterators import Item, RecordedAsyncIterator, RecordedIterator, record_items
from sselog.recording.pipeline import Pipeline
from sselog.sink.inbox import NOTE
from sselog.tags import MAX_TAG_LENGTH, is_credential, tag_text

Tag = Callable[[str, str, int | None], str]


class Session:
    """A session's handle, which `Recorder.session` returns.

    Its methods need no contextvars, and no log level filters them. As a context manager it binds
    `sid` in structlog's contextvars.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        processor: Processor,
        tag: Tag,
        sid: object,
        cwd: str | os.PathLike[str] | None,
        identifiers: Iterable[str],
        tags: Mapping[str, object] | None,
    ) -> None:
        self._pipeline, self._processor, self._tag = pipeline, processor, tag
        self._ends_on_exit = sid is None
        self._cwd = None if cwd is None else to_text(os.fsdecode(cwd))
        given = [identifiers] if isinstance(identifiers, str) else identifiers
        self._identifiers = [to_text(each) for each in given if each]
        self._tags = _as_tags(tags, pipeline.notices)
        self._depth = 0
        self.sid: str = ("" if sid is None else as_id(sid)) or new_id("c")
        pipeline.has_named_sessions = True
        self._apply()

    def __repr__(self) -> str:
        return f"<sselog.Session {self.sid!r}>"

    def __enter__(self) -> Self:
        self._depth += 1
        binding.bind(self, self._pipeline.calls.sid_var, self.sid)
        self._apply()
        if request := self._pipeline.served():
            request.note_bound(self.sid)
            self._pipeline.inbox.put(NOTE, 0, request.enter_session, self.sid)
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        binding.unbind(self)
        if not self._ends_on_exit or self._depth > 0:
            return
        if request := self._pipeline.served():
            self._pipeline.inbox.put(NOTE, 0, request.end_session, self.sid)
        else:
            self._pipeline.end_session(self.sid)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    @cached_property
    def log(self) -> FilteringBoundLogger:
        """A structlog logger bound to this session. Other calls go to the host's own chain."""
        unfiltered = structlog.make_filtering_bound_logger(logging.NOTSET)
        context = {self._pipeline.settings.sid_key: self.sid}
        return unfiltered(None, [self._route], context)  # type: ignore[call-arg]

    @property
    def turn_ref(self) -> str | None:
        """The current turn's id as one string, for `Recorder.feedback` and for every command.

        It waits for the recorder's thread to catch up. If that takes over a second, it is None.
        """
        self._apply()
        return self._pipeline.turn_ref(self.sid)

    def user_message(self, text: Any, /, **keys: Any) -> str:
        """Record a prompt, and return the hash that its turn's records carry."""
        return self._record(USER_MESSAGE, {"message": text, **keys})

    def emit(self, event: str, /, **keys: Any) -> None:
        """Record an event, whatever its name."""
        self._record(event, keys)

    def tag(self, context: str, cap_bytes: int | None = None) -> str:
        """Return the text with a receipt's marker as its last line, in at most `cap_bytes`."""
        self._apply()
        return self._tag(self.sid, to_text(context), cap_bytes)

    @overload
    def stream(self, chunks: Iterable[Item]) -> RecordedIterator[Item]: ...
    @overload
    def stream(self, chunks: AsyncIterable[Item]) -> RecordedAsyncIterator[Item]: ...
    def stream(self, chunks: Iterable[Item] | AsyncIterable[Item]) -> Any:
        """Record a stream in this session, as `Recorder.stream` does."""
        self._apply()
        return record_items(chunks, self._pipeline, self.sid)

    def _record(self, event: str, keys: dict[str, Any]) -> str:
        self._apply()
        if self._pipeline.calls.sid() == self.sid:
            keys.setdefault("turn_id", self._pipeline.bound_context().get("turn_id"))
        if "event" in keys:
            keys["event_"] = keys["event"]
        return self._pipeline.log(
            "info", keys | {"event": event, self._pipeline.calls.sid_key: self.sid}
        )

    def _apply(self) -> None:
        """Give the session this handle's settings again, as its state may have been cleaned up."""
        if self._identifiers:
            self._pipeline.add_identifiers(self.sid, self._identifiers)
        if self._cwd:
            self._pipeline.move_session(self.sid, self._cwd)
        if self._tags:
            self._pipeline.tag_session(self.sid, self._tags)

    def _route(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        host, wrapped = chain.callers_logger()
        joined = chain.contains(self._processor)
        level = logging.getLevelNamesMapping().get(LOUD_LEVELS.get(method, method).upper(), 0)
        self._apply()
        # Through the host's chain where that reaches the recorder, so that its processors run.
        if self._pipeline.calls.selects(event_dict) and not (
            joined and chain.lets_through(host, wrapped, level)
        ):
            self._pipeline.log(method, event_dict)
            if joined or not (method in LOUD_LEVELS or self._pipeline.settings.passthrough):
                raise structlog.DropEvent
        getattr(host, method)(event_dict.pop("event", None), **event_dict)
        raise structlog.DropEvent


def _as_tags(given: object, notices: Notices) -> dict[str, str]:
    values = {} if given is None else parse_json(to_json(given))
    if not isinstance(values, dict):
        notices.once("tags", f"tags must be a mapping, so a {type(given).__name__} was left out")
        return {}
    tags = {key: tag_text(value) for key, value in values.items() if value is not None}
    too_long = [key for key, text in tags.items() if max(len(key), len(text)) > MAX_TAG_LENGTH]
    if too_long:
        notices.once("tags", f"a tag of over {MAX_TAG_LENGTH} characters was left out")
    tags = {key: text for key, text in tags.items() if key not in too_long}
    secret = [key for key, text in tags.items() if is_credential(key, text)]
    if secret:
        notices.once("secret tag", "a tag was left out, because it looks like a credential")
    return {key: text for key, text in tags.items() if key not in secret}
