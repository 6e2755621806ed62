"""Which of a turn's user messages are prompts, and what the person's own words were.

`turns`, `show` and `tail` all ask here.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object
from sselog.read.record import Record

_MOST_TEXTS, _MOST_LINES = 16, 1000
_SHORTEST_LINE = 2
# What a template puts before the person's words: a label as in "Question: ", a tag or a quote.
_START_OF_A_FIELD = re.compile(r'(?:([^:]{1,80}): +)?(<\w+>|"|)(.*)')
_LABEL_OF_A_QUESTION = re.compile(r"question|user|message|query|input", re.IGNORECASE)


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
        if self.all and self.all[-1].is_from_a_request:
            before = self.all[-1]
            was_logged_late = before.text == text and not prompt.is_from_a_request
            before.is_replaced = before.is_provisional or was_logged_late
        self.all.append(prompt)
        self._awaits_its_call = prompt.is_from_a_request
        return prompt

    def _is_new(self, record: Record) -> bool:
        digest = record.user_msg_hash
        # In a Codex-style log, a stream's events cannot be told from log calls.
        if record.stream is None and (record.run or not digest or not self.all):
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


def persons_words(texts: list[str]) -> str | None:
    """Return what the prompts of one web request's calls have in common, if anything.

    Each step of a backend puts the person's words into a template of its own. So they are the text
    that one call sends alone and another quotes, or else the lines that most calls share.
    """
    texts = list(dict.fromkeys(text.strip() for text in texts if text.strip()))[:_MOST_TEXTS]
    sent_alone = [text for text in texts if _count(text, texts) > 1]
    shared_lines = [words for text in sorted(texts, key=len) for words in _fields_in(text, texts)]
    # Of those that equally many calls have, the first wins.
    return max([*sent_alone, *shared_lines], key=lambda words: _count(words, texts), default=None)


def with_the_rest_of_the_line(start: str, texts: list[str]) -> str:
    """Complete words that may have been cut short, from a text where they begin a field."""
    field = re.compile(rf"(?:^|: )({re.escape(start)}.*)", re.MULTILINE)
    return next((found[1] for found in map(field.search, texts) if found), start)


def _count(words: str, texts: list[str]) -> int:
    return sum(words in text for text in texts)


def _fields_in(text: str, texts: list[str]) -> list[str]:
    """Return each run of its lines that another text has too. A labelled question comes first."""
    others = [other for other in texts if other != text]
    lines = text.split("\n")[-_MOST_LINES:]
    labelled: list[str] = []
    plain: list[str] = []
    at = 0
    while at < len(lines):
        label, opening, first_line = _start_of_a_field(lines[at].strip(), others)
        run = _shared_run(chain([first_line], islice(lines, at + 1, None)), opening, others)
        at += len(run) or 1
        while run and _is_a_heading(run[-1]):
            run.pop()
        if run:
            (labelled if _LABEL_OF_A_QUESTION.search(label) else plain).append("\n".join(run))
    return labelled + plain


def _start_of_a_field(line: str, others: list[str]) -> tuple[str, str, str]:
    """Part a line into a label, a tag or quote, and the rest. Those may be the person's own."""
    label, opening, rest = _START_OF_A_FIELD.findall(line)[0]
    shared = _count(rest, others)
    if (
        shared
        and _count(line, others) == shared
        and not _LABEL_OF_A_QUESTION.search(label + opening)
    ):
        return "", "", line
    if opening == '"' and opening in rest[:-1] and not rest.endswith(opening):
        return label, "", opening + rest
    return label, opening, rest


def _shared_run(lines: Iterable[str], opening: str, others: list[str]) -> list[str]:
    """Return the first lines, as far as the texts that have the very first one go on alike.

    `opening` is the tag or quote that stood before them. The run ends where that is closed.
    """
    closing = opening.replace("<", "</")
    run: list[str] = []
    for line in lines:
        is_closed = bool(closing) and line.endswith(closing)
        longer = [*run, line.removesuffix(closing)]
        words = "\n".join(longer)
        if not run:
            others = [other for other in others if words in other]
        if len(words) < _SHORTEST_LINE or not others or _count(words, others) < len(others):
            break
        run = longer
        if is_closed:
            break
    return run


def _is_a_heading(line: str) -> bool:
    """Whether it is blank, or such as "Answer:". Templates have those in common too."""
    return not line.strip() or line.rstrip().endswith(":")
