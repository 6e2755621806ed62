"""Text that came in parts, held back until it can be redacted as a whole.

A known dialect's parts are joined as its answer. Any others are joined by event name and by
their place in the data. Where an id or index shows that there are several texts, those
are kept apart.
"""

import copy
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

from sselog.format import cut_marker
from sselog.privacy.redactor import Redactor, without
from sselog.privacy.rules import Span
from sselog.privacy.structure import DELTA_KEYS, structure_of
from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter

Path = tuple[str | int, ...]
Ids = frozenset[tuple[Path, Any]]

_NO_TEXT = frozenset({
    "encrypted_content", "encrypted_index", "logprobs", "logprobsResult", "obfuscation", "p",
    "signature", "system_fingerprint", "thoughtSignature",
})  # fmt: skip
_COST_OF_A_PART = 16
_PARTS_REMEMBERED = 64


class _Part(NamedTuple):
    event: str | None  # None once it has been written, and is kept only as context
    path: Path
    ids: Ids
    text: str


class HeldText:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[_Part] = []
        self._restart()

    def _restart(self) -> None:
        self._room, self._left_out = self._limit, 0
        self._interpreter, self._answer = Interpreter(), Answer()
        self._passages: list[list[str]] = [[]]  # the answer's text, by content block
        self._examples: dict[str, Any] = {}

    def add(self, event: str, data: Any) -> Any:
        """Holds an event's text, and returns its data with sizes in the text's place."""
        is_agents = event.startswith("turn.")
        pieces = [] if is_agents else self._interpreter.feed_parsed(event, data)
        dialect = None if is_agents else self._interpreter.dialect.name
        structure = structure_of(data, event, from_provider=dialect is not None)
        held = [piece for piece in pieces if self._has_room_for(piece.text)]
        self._answer.add(held)
        self._passages[-1] += [piece.text for piece in held if piece.kind == "text"]
        if not pieces and self._passages[-1]:
            self._passages.append([])
        # Responses events that add nothing only repeat the answer, or the request.
        if (
            not pieces
            and self._room > 0
            and (dialect != "openai-responses" or "annotation" in event)
        ):
            self._hold_strings(event, data, structure)
        return structure

    def _hold_strings(self, event: str, data: Any, structure: Any) -> None:
        leaves, stored = list(_leaves(data, ())), set(_leaves(structure, ()))
        ids = frozenset(leaf for leaf in leaves if _is_id(leaf[0]))
        texts = [leaf for leaf in leaves if isinstance(leaf[1], str) and leaf not in stored]
        deltas = [leaf for leaf in texts if not DELTA_KEYS.isdisjoint(leaf[0])]
        for path, text in deltas or texts:
            if not _is_id(path) and _NO_TEXT.isdisjoint(path) and self._has_room_for(text):
                self._parts.append(_Part(event, path, ids, text))
                self._examples.setdefault(event, structure)

    def release(self, redactor: Redactor) -> list[dict[str, Any]]:
        """The payloads of the `sselog.text` records for all that is held."""
        answer, parts, examples, left_out = (
            self._answer,
            self._parts,
            self._examples,
            self._left_out,
        )
        passages = ["".join(passage) for passage in self._passages if passage]
        self._parts = [part._replace(event=None) for part in parts[-_PARTS_REMEMBERED:]]
        self._restart()
        payloads = [
            *_whole_answer(answer, _joined(passages, redactor)),
            *_whole_events(parts, examples, redactor),
        ]
        note = {"cut": cut_marker(left_out)} if left_out else {}
        return [payload | redactor.value(_without_name(payload)) | note for payload in payloads]

    def discard(self) -> None:
        """Lets go of the text, but not of which dialect it is in."""
        self._room, self._answer, self._passages = 0, Answer(), [[]]
        self._parts.clear()

    def _has_room_for(self, text: str) -> bool:
        if self._room > 0:
            self._room -= len(text) + _COST_OF_A_PART
            return True
        self._left_out += len(text.encode())
        return False


def _without_name(payload: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in payload.items() if key != "of"}


def _joined(texts: list[str], redactor: Redactor, found: Iterable[list[Span]] = ()) -> str:
    """Joining can also hide something from the rules, as when a digit follows a phone number."""
    if len(texts) == 1 and not any(found):
        return texts[0]
    starts, whole = [0, *accumulate(map(len, texts))], "".join(texts)
    spans = [
        (start + at, min(end, len(text)) + at, what)
        for text, at, given in zip(texts, starts, chain(found, repeat([])), strict=False)
        for start, end, what in given + redactor.spans(text)
    ]
    return without(whole, spans + redactor.spans(whole)) if spans else whole


def _whole_answer(answer: Answer, text: str) -> Iterator[dict[str, Any]]:
    calls = [
        {"id": call.id, "name": call.name, "arguments": call.arguments_raw, "result": call.result}
        for call in answer.tool_calls
    ]
    texts = {"text": text, "reasoning": answer.reasoning, "refusal": answer.refusal}
    if calls or any(texts.values()):
        yield {**texts, "tool_calls": calls}


def _whole_events(
    parts: list[_Part], examples: dict[str, Any], redactor: Redactor
) -> Iterator[dict[str, Any]]:
    separating = _ids_of_texts(parts)
    texts = [
        (part.event, frozenset(each for each in part.ids if each[0] in separating), part.path)
        for part in parts
    ]
    crossing = _spans_across_texts(parts, texts, redactor)
    members: dict[Any, dict[Path, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, (event, ids, path) in enumerate(texts):
        if event is not None:
            members[event, ids][path].append(at)
    for (event, ids), by_path in members.items():
        data = copy.deepcopy(examples.get(event))
        for path, value in ids:
            data = _put(data, path, value)
        for path, places in by_path.items():
            pieces = [parts[at].text for at in places]
            data = _put(data, path, _joined(pieces, redactor, [crossing[at] for at in places]))
        yield {"of": event, "data": data}


def _ids_of_texts(parts: list[_Part]) -> set[Path]:
    """The ids that several parts of one text share, which a mere counter never is."""
    seen = Counter((each, part.path) for part in parts for each in part.ids)
    return {each[0] for (each, _), times in seen.items() if times > 1}


def _spans_across_texts(
    parts: list[_Part], texts: list[Any], redactor: Redactor
) -> dict[int, list[Span]]:
    """By part: what only shows when parts of different texts are read one after another."""
    found: dict[int, list[Span]] = defaultdict(list)
    by_key: dict[str, list[int]] = defaultdict(list)
    for at, part in enumerate(parts):
        by_key[_last_key(part.path)].append(at)
    for members in by_key.values():
        if len({texts[at] for at in members}) < 2:
            continue
        starts = [0, *accumulate(len(parts[at].text) for at in members)]
        for start, end, what in redactor.spans("".join(parts[at].text for at in members)):
            touched = range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1))
            if len({texts[members[each]] for each in touched}) > 1:
                for each in touched:
                    found[members[each]].append(
                        (max(start - starts[each], 0), end - starts[each], what)
                    )
    return found


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _last_key(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _is_id(path: Path) -> bool:
    key = _last_key(path)
    return key in ("id", "index") or key.endswith(("_id", "Id", "_index"))


def _put(data: Any, path: Path, text: Any) -> Any:
    if not path:
        return text
    step, rest = path[0], path[1:]
    if isinstance(step, int):
        data = data if isinstance(data, list) else []
        data += [None] * (step + 1 - len(data))
        data[step] = _put(data[step], rest, text)
    else:
        data = data if isinstance(data, dict) else {}
        data[step] = _put(data.get(step), rest, text)
    return data
