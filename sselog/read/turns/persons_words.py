"""Finds a person's own words in the prompts that a backend has built around them.

The writer takes a web request's prompt from its first call. That call is often a check, which
quotes the person inside a template. The other calls of the request show what was really theirs.
"""

import re
from collections.abc import Iterable
from itertools import chain, islice

from sselog.read.turns.streams import StreamDraft

_MOST_TEXTS, _MOST_LINES = 16, 1000
_SHORTEST_LINE = 2
# What a template puts before the person's words: a label as in "Question: ", a tag or a quote.
_START_OF_A_FIELD = re.compile(r'(?:([^:]{1,80}): +)?(<\w+>|"|)(.*)')
_LABEL_OF_A_QUESTION = re.compile(r"question|user|message|query|input", re.IGNORECASE)


def persons_words_in(streams: list[StreamDraft], first_prompt: str) -> str | None:
    """Return what the person wrote, or None if the turn's streams do not show it.

    The client's own request is the best evidence. Next come the words that the calls share, and
    last the prompt of the call that streamed.
    """
    asked = {
        stream: stream.question.prompt
        for stream in streams
        if stream.question and stream.question.prompt and not stream.question.asks_again
    }
    for stream, text in asked.items():
        if stream.row.direction == "served":
            return text

    own = {stream: text for stream, text in asked.items() if not _has_a_models_words(stream)}
    # A title is often made from only the start of the message.
    whole = [text for stream, text in own.items() if not _asks_for_a_title(stream)]
    was_searched_for = first_prompt not in own.values()
    shared = _shared_words([first_prompt, *whole] if was_searched_for else whole)
    if shared:
        return shared
    if start := _shared_words([first_prompt, *own.values()]):
        return _with_the_rest_of_the_line(start, whole)
    if was_searched_for:
        return None
    streamed = (text for stream, text in asked.items() if stream.row.streamed and not stream.agent)
    return next(streamed, None)


def _has_a_models_words(stream: StreamDraft) -> bool:
    """Return whether it is of a sub-agent that a tool call started, and so gave its prompt."""
    return stream.agent is not None and bool(stream.agent.tool_call)


def _asks_for_a_title(stream: StreamDraft) -> bool:
    return stream.question is not None and stream.question.asks_for_a_title


def _shared_words(texts: list[str]) -> str | None:
    """Return what the prompts of one web request's calls have in common, if anything.

    Each step of a backend puts the person's words into a template of its own. So they are the text
    that one call sends alone and another quotes, or else the lines that most calls share.
    """
    texts = list(dict.fromkeys(text.strip() for text in texts if text.strip()))[:_MOST_TEXTS]
    sent_alone = [text for text in texts if _count(text, texts) > 1]
    shared_lines = [words for text in sorted(texts, key=len) for words in _fields_in(text, texts)]
    # Of those that equally many calls have, the first wins.
    return max([*sent_alone, *shared_lines], key=lambda words: _count(words, texts), default=None)


def _with_the_rest_of_the_line(start: str, texts: list[str]) -> str:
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
