"""Decides which of a turn's user messages are prompts. `turns`, `show` and `tail` all ask here."""

from dataclasses import dataclass
from datetime import datetime

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object
from sselog.read.record import Record


@dataclass
class Prompt:
    """A user message that opened a turn, or took one over."""

    text: str
    hash: str | None
    time: datetime
    is_from_a_request: bool
    is_provisional: bool = False  # its call did not stream, so it may be a check's or a router's
    is_replaced: bool = False  # a later prompt has taken the turn over


class Prompts:
    """One turn's prompts, without the user messages that a stream echoed or a client received.

    No record carries a hash before its message, so a prompt brings a hash that is new.
    """

    def __init__(self) -> None:
        self.all: list[Prompt] = []
        self._hashes: set[str | None] = set()
        self._awaits_its_call = False

    @property
    def last_is_from_a_request(self) -> bool:
        """Whether the writer took the latest prompt from a request, where nobody had logged it."""
        return bool(self.all) and self.all[-1].is_from_a_request

    def add(self, record: Record, start: Json | None = None) -> Prompt | None:
        """Take each of the turn's records, in order. Return the prompt if the record is one.

        `start` is the payload of a `sselog.stream_start`, if that is parsed already.
        """
        is_prompt = record.event == fmt.USER_MESSAGE and self._is_new(record)
        self._hashes.add(record.user_msg_hash)
        if record.event == fmt.STREAM_START and self._awaits_its_call:
            self.all[-1].is_provisional = (start or record.payload).get("streamed") is False
            self._awaits_its_call = False
        if not is_prompt:
            return None
        text, keys = prompt_and_keys(record)
        prompt = Prompt(text, record.user_msg_hash, record.time, keys.get("source") == "request")
        if self.last_is_from_a_request:
            before = self.all[-1]
            was_logged_late = before.text == text and not prompt.is_from_a_request
            before.is_replaced = before.is_provisional or was_logged_late
        self.all.append(prompt)
        self._awaits_its_call = prompt.is_from_a_request
        return prompt

    def _is_new(self, record: Record) -> bool:
        """Return whether a user message is a prompt, and no echo of one."""
        digest = record.user_msg_hash
        # In a Codex-style log, a stream's events look like log calls, so there the hash decides.
        may_be_an_echo = not record.run and digest and self.all
        if record.stream is None and not may_be_an_echo:
            return True
        has_seen_the_turn_so_far = bool(self._hashes) or not record.data_count
        return bool(digest) and digest not in self._hashes and has_seen_the_turn_so_far


def prompt_and_keys(record: Record) -> tuple[str, Json]:
    """Return a user message's text, also if it was logged as bare text, and its payload."""
    data = record.data
    if isinstance(data, str):
        return data, {}
    keys = as_object(data)
    return fmt.message_of(data), as_object(keys.get("payload")) or keys
