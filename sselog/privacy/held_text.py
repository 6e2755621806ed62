"""Text that came in parts, held back until it can be redacted as a whole.

A known dialect's parts are joined as its answer. Any others are joined by event name and by
their place in the data. Where an id or index shows that there are several texts, those
are kept apart. A part is left out only if one that is held has all of its text, and is counted.
"""

import copy
import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, count, groupby, repeat
from typing import Any, NamedTuple

from sselog.events.deltas import DELTA_KEYS
from sselog.format import cut_marker, parse_json
from sselog.privacy.citations import citations_in
from sselog.privacy.redactor import Redactor, without
from sselog.privacy.rules import Span
from sselog.privacy.snapshots import Run, Sent, sent_as, spans_of_beginnings
from sselog.privacy.structure import structure_of
from sselog.protocol.answer import Answer, StreamedToolCall
from sselog.protocol.dialects import Interpreter
from sselog.protocol.dialects.base import Piece, json_text

Path = tuple[str | int, ...]
Ids = frozenset[tuple[Path, Any]]

_NO_TEXT = frozenset({
    "encrypted_content", "encrypted_index", "logprobs", "logprobsResult", "obfuscation", "p",
    "signature", "system_fingerprint", "thoughtSignature",
})  # fmt: skip
# These only repeat what other events of their dialect say. Most come from the SDKs' helpers.
_ECHOES = {
    "anthropic-messages": re.compile(
        "text|thinking|input_json|citation|signature|content_block_stop|message_stop"
    ),
    "openai-chat": re.compile(
        r"(?:(?:logprobs\.)?(?:content|refusal)|tool_calls\.function\.arguments)\.(?:delta|done)"
    ),
    "openai-responses": re.compile("(?!.*annotation).*"),
}
_COST_OF_A_PART = 16
_PARTS_REMEMBERED = 64
_TEXTS_AT_ONCE = 64
_CUT_PARTS_REMEMBERED = 8
# What stands under these is the text itself, however often it repeats.
_TEXT_KEYS = {"content", "data", "line", "message", "output", "text"}
_OUTPUT_KEYS = DELTA_KEYS | {"stderr", "stdout"}


class _Part(NamedTuple):
    event: str | None  # None once it has been written, and is kept only as context
    path: Path
    ids: Ids
    text: str
    piece: Piece | None = None  # if it is part of the answer
    block: int = 0  # which of the answer's content blocks
    superseded: int = 0  # how many other parts it stands for


class HeldText:
    """The text of one stream, or of one turn's log calls, in at most `limit` characters."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: dict[int, _Part] = {}
        self._numbers = count()
        self._restart()

    def _restart(self) -> None:
        self._room, self._left_out, self._block = self._limit, 0, 0
        self._is_discarding = False
        self._interpreter = Interpreter()
        self._cut_parts: deque[_Part] = deque(maxlen=_CUT_PARTS_REMEMBERED)
        self._changing: set[str | None] = set()  # the events in which some text has changed
        self._runs: dict[Path, list[Run]] = defaultdict(list)  # the latest first
        self._ids_seen: set[tuple[Path, Any]] = set()
        self._examples: dict[str, Any] = {}
        self._withdrawn: set[str | int] = set()  # calls and blocks
        self._cited: dict[str, dict[str, Any]] = defaultdict(dict)  # by event, and by their JSON

    def add(self, event: str, data: Any) -> Any:
        """Hold an event's text, and return its data with sizes in the text's place."""
        is_agents = event.startswith("turn.")
        is_wrapped = _is_wrapped_chunk(data)
        news = data["chunk"] if is_wrapped else data
        pieces = [] if is_agents else self._interpreter.feed_parsed(event, news)
        dialect = None if is_agents else self._interpreter.dialect.name
        structure = structure_of(data, event, from_provider=dialect is not None)
        if self._is_discarding:
            return structure
        self._hold_pieces(event, pieces)
        if pieces:
            self._hold_citations(event, news)
        else:
            is_echo = dialect in _ECHOES and _ECHOES[dialect].fullmatch(event)
            self._block += not is_echo or event.endswith(("_stop", ".done"))
            if not is_echo:
                self._hold_strings(event, {"chunk": news} if is_wrapped else data, structure)
        return structure

    def _hold_pieces(self, event: str, pieces: list[Piece]) -> None:
        for piece in pieces:
            if piece.kind != "withdrawn":
                path = (-1, piece.kind, piece.call, piece.choice)  # no event's data has this place
                self._append(_Part(event, path, frozenset(), piece.text, piece, self._block))
            elif len(self._withdrawn) <= len(self._parts):
                self._withdrawn.add(piece.block or piece.call)

    def _hold_citations(self, event: str, data: Any) -> None:
        """Hold each new citation. They come whole, and some servers repeat them in every event."""
        for citation in citations_in(data):
            text = json_text(citation)
            if text in self._cited.get(event, ()):
                continue
            if self._room > 0:
                self._cited[event][text] = citation
                self._room -= len(text) + _COST_OF_A_PART
            else:
                self._left_out += len(text.encode())

    def _unless_withdrawn(self, part: _Part) -> _Part:
        """Return the part, moved out of the answer if the provider has taken it back."""
        if part.piece and (part.piece.block or part.piece.call) in self._withdrawn:
            return part._replace(piece=None, path=("withdrawn", part.piece.kind))
        return part

    def _hold_strings(self, event: str, data: Any, structure: Any) -> None:
        leaves, stored = list(_leaves(data, ())), set(_leaves(structure, ()))
        ids = defaultdict(list)  # by list item, since one item's id says nothing of another
        for leaf in leaves:
            if _is_id(leaf[0]):
                ids[_items_of(leaf[0])[-1]].append(leaf)
        texts = [leaf for leaf in leaves if isinstance(leaf[1], str) and leaf not in stored]
        deltas = [leaf for leaf in texts if not DELTA_KEYS.isdisjoint(leaf[0])]
        wanted = [
            (path, text)
            for path, text in deltas or texts
            if not _is_id(path) and _NO_TEXT.isdisjoint(path)
        ]
        if event in self._examples and any(path not in self._runs for path, _ in wanted):
            self._changing.add(event)  # as when a list grows
        if wanted and self._room > 0:
            self._examples.setdefault(event, structure)
        for path, text in wanted:
            own_ids = frozenset(chain.from_iterable(ids.get(item, ()) for item in _items_of(path)))
            self._hold(_Part(event, path, own_ids, text), among_others=len(wanted) > 1)
        if wanted and len(self._ids_seen) * _COST_OF_A_PART < self._limit:
            self._ids_seen.update(*ids.values())

    def _hold(self, part: _Part, *, among_others: bool) -> None:
        """Hold one text of an unknown dialect, in the run of parts that it goes on from.

        A run can be deltas, snapshots that each repeat the last, or a field that never changes. Of
        snapshots only the latest is kept, and a field's repeats are only counted.
        """
        if self._room <= 0:
            self._append(part)
            return
        runs, known = self._runs[part.path], part.ids & self._ids_seen  # a new id may be a counter
        run = next((run for run in runs if known <= self._latest(run).ids), None)
        goes_on = is_named = False
        if run:
            latest, sent = self._latest(run), sent_as(part.event or "", part.path)
            if run.is_constant and among_others and _is_field_again(latest, part):
                run.unheld_repeats += 1
                return
            self._hold_repeats(run)
            if part.text != latest.text:
                self._changing.add(part.event)
            may_grow = Sent.AS_DELTAS not in (sent, sent_as(latest.event or "", part.path))
            goes_on = may_grow and run.takes(latest.text, part.text)
            is_named = sent is Sent.AS_SNAPSHOTS and _is_same_text(latest, part)
            if goes_on or latest.ids == part.ids:
                runs.remove(run)
        if not (run and goes_on):
            run = Run(is_constant=run is None)
        number = self._append(part)
        if number is not None:
            run.parts.append(number)
            run.is_constant &= not goes_on
            runs.insert(0, run)
            if len(runs) > _TEXTS_AT_ONCE:
                self._hold_repeats(runs.pop())
            if run.is_snapshots or (is_named and len(run.parts) == 2):
                self._keep_latest(run)

    def _latest(self, run: Run) -> _Part:
        return self._parts[run.parts[-1]]

    def _append(self, part: _Part) -> int | None:
        if self._room <= 0:
            self._left_out += len(part.text.encode())
            self._cut_parts.append(part)  # it may complete a secret that a held part begins
            return None
        number = next(self._numbers)
        self._parts[number] = part
        self._room -= len(part.text) + _COST_OF_A_PART
        return number

    def _hold_repeats(self, run: Run) -> None:
        """Hold the repeats that were only counted, since they have turned out to be deltas."""
        for _ in range(run.unheld_repeats):
            number = self._append(self._latest(run))
            if number is not None:
                run.parts.append(number)
        run.unheld_repeats = 0

    def _keep_latest(self, run: Run) -> None:
        earlier = [self._parts.pop(number) for number in run.parts[:-1]]
        del run.parts[:-1]
        self._room += sum(len(part.text) + _COST_OF_A_PART for part in earlier)
        superseded = run.unheld_repeats + sum(part.superseded + 1 for part in earlier)
        self._parts[run.parts[0]] = self._latest(run)._replace(superseded=superseded)

    def release(self, redactor: Redactor) -> list[dict[str, Any]]:
        """Return the payloads of the `sselog.text` records for all that is held."""
        for run in chain.from_iterable(self._runs.values()):
            if run.unheld_repeats and self._latest(run).event in self._changing:
                self._keep_latest(run)
            else:
                self._hold_repeats(run)
        held = list(map(self._unless_withdrawn, self._parts.values()))
        examples, cited, cut = self._examples, self._cited, list(self._cut_parts)
        note = {"cut": cut_marker(self._left_out)} if self._left_out else {}
        parts = [part for part in held if part.piece is None]
        self._parts = {
            next(self._numbers): part._replace(event=None) for part in parts[-_PARTS_REMEMBERED:]
        }
        self._restart()
        answer = Answer()
        answer.add(part.piece for part in held if part.piece)
        answered = [text for each in (answer, *answer.choices.values()) for text in _texts_of(each)]
        payloads = [
            *_whole_answer([part for part in held if part.piece], cut, redactor),
            *_whole_events(parts, examples, answered + [part.text for part in cut], redactor),
            *({"of": of, "data": {"citations": [*each.values()]}} for of, each in cited.items()),
        ]
        return [payload | redactor.value(_content(payload)) | note for payload in payloads]

    def discard(self) -> None:
        """Let go of the text, but remember which dialect it is in."""
        self._is_discarding = True
        for held in (self._parts, self._runs, self._ids_seen, self._cut_parts, self._cited):
            held.clear()


def _texts_of(answer: Answer) -> list[str]:
    calls = answer.tool_calls + answer.provider_calls
    return [answer.text, answer.reasoning, *(call.arguments_raw for call in calls)]


def _is_same_text(one: _Part, other: _Part) -> bool:
    return (one.event, one.ids) == (other.event, other.ids)


def _is_field_again(latest: _Part, part: _Part) -> bool:
    """Return whether it may be a label that is sent beside the news, or an old item of a list."""
    if part.text != latest.text or not _OUTPUT_KEYS.isdisjoint(part.path):
        return False
    if any(type(step) is int for step in part.path):
        return part.event == latest.event
    return _is_same_text(latest, part) and _last_key(part.path) not in _TEXT_KEYS


def _is_wrapped_chunk(data: Any) -> bool:
    """Return whether it is from the OpenAI SDK's helper, which adds the completion so far."""
    return isinstance(data, dict) and data.keys() == {"type", "chunk", "snapshot"}


def _content(payload: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in payload.items() if key not in ("of", "superseded")}


def _joined(texts: list[str], redactor: Redactor, found: Iterable[list[Span]] = ()) -> str:
    """Join texts, and redact what the rules find in any one of them or in the whole.

    Joining can hide something from the rules, as when a digit follows a phone number.
    """
    if len(texts) == 1 and not any(found):
        return texts[0]
    starts, whole = [0, *accumulate(map(len, texts))], "".join(texts)
    spans = [
        (start + at, min(end, len(text)) + at, what)
        for text, at, given in zip(texts, starts, chain(found, repeat([])), strict=False)
        for start, end, what in given + redactor.spans(text)
    ]
    return without(whole, spans + redactor.spans(whole)) if spans else whole


def _whole_answer(
    parts: list[_Part], cut: list[_Part], redactor: Redactor
) -> Iterator[dict[str, Any]]:
    answer = Answer()
    by_path: dict[Path, list[_Part]] = defaultdict(list)
    for part in parts:
        by_path[part.path].append(part)
    for path, members in by_path.items():
        members.sort(key=_providers_block)  # texts that came interleaved
        pieces = [part.piece for part in members if part.piece]
        if pieces[0].kind not in ("call", "result"):
            text = _joined_pieces(members, [p.text for p in cut if p.path == path], redactor)
            pieces = [each._replace(text="" if at else text) for at, each in enumerate(pieces)]
        answer.add(pieces)
    stored = _stored_answer(answer)
    if any(stored.values()):
        yield stored


def _providers_block(part: _Part) -> int:
    return part.piece.block if part.piece else 0


def _stored_answer(answer: Answer) -> dict[str, Any]:
    rare = {
        "provider_tool_calls": list(map(_stored_call, answer.provider_calls)),
        "choices": [{"index": at} | _stored_answer(each) for at, each in answer.choices.items()],
    }
    return {
        "text": answer.text,
        "reasoning": answer.reasoning,
        "refusal": answer.refusal,
        "tool_calls": list(map(_stored_call, answer.tool_calls)),
    } | {key: value for key, value in rare.items() if value}


def _stored_call(call: StreamedToolCall) -> dict[str, Any]:
    return {
        "id": call.id,
        "name": call.name,
        "arguments": call.arguments_raw,
        "result": call.result,
    }


def _joined_pieces(parts: list[_Part], cut: list[str], redactor: Redactor) -> str:
    """Join the pieces of one text of the answer.

    A server may send snapshots as its dialect's deltas. They all stay, but without the beginning of
    any secret.
    """
    texts, kind = [part.text for part in parts], parts[0].path[1]
    if kind == "arguments" and parse_json(whole := "".join(texts)) is not None:
        return whole  # snapshots would not join to JSON, and a mask could break it
    unfinished = spans_of_beginnings(texts + cut, redactor.spans)
    passages, found = [], []
    for _, block in groupby(parts, lambda p: (_providers_block(p), kind == "text" and p.block)):
        texts = [part.text for part in block]
        passages.append("".join(texts))
        found.append([
            (start + at, end + at, what)
            for text, at in zip(texts, accumulate(map(len, texts), initial=0), strict=False)
            for start, end, what in unfinished.get(text, ())
        ])  # fmt: skip
    return _joined(passages, redactor, found)


def _whole_events(
    parts: list[_Part], examples: dict[str, Any], others: list[str], redactor: Redactor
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
    groups = [places for by_path in members.values() for places in by_path.values()]
    joined = ["".join(parts[at].text for at in places) for places in groups]
    # The last snapshot can stop inside a secret that another event completes.
    unfinished = spans_of_beginnings(
        [*others, *joined, *(part.text for part in parts)], redactor.spans
    )
    for (event, ids), by_path in members.items():
        data = copy.deepcopy(examples.get(event))
        for path, value in ids:
            data = _put(data, path, value)
        for path, places in by_path.items():
            pieces = [parts[at].text for at in places]
            found = [
                [*crossing[id(parts[at])], *unfinished.get(parts[at].text, ())] for at in places
            ]
            data = _put(data, path, _joined(pieces, redactor, found))
        superseded = sum(parts[at].superseded for at in chain(*by_path.values()))
        yield {"of": event, "data": data} | ({"superseded": superseded} if superseded else {})


def _ids_of_texts(parts: list[_Part]) -> set[Path]:
    """Return the ids that several parts of one text share, which a mere counter never is."""
    seen = Counter((each, part.path) for part in parts for each in part.ids)
    return {each[0] for (each, _), times in seen.items() if times > 1}


def _spans_across_texts(
    parts: list[_Part], texts: list[Any], redactor: Redactor
) -> dict[int, list[Span]]:
    """Find the secrets that show only when parts of different texts are read in a row.

    They are returned by each part's identity, which its repeats share.
    """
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
                    found[id(parts[members[each]])].append(
                        (max(start - starts[each], 0), end - starts[each], what)
                    )
    return found


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _items_of(path: Path) -> list[Path]:
    """Return the paths of the whole event, and of each list item on the way to `path`."""
    return [(), *(path[: at + 1] for at, step in enumerate(path) if isinstance(step, int))]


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
