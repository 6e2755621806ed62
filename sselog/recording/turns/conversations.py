"""The conversations that are in progress, and how to find one from a request's evidence.

Memory is bounded: past `MOST` conversations, the least recently used one is forgotten. Those that
wait for an answer or a tool go last, up to `MOST_WAITING` of them.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from sselog.events.sessions import SessionState, TurnRef, new_id
from sselog.protocol.evidence import Clue, Evidence, text_clue

MOST, MOST_WAITING = 16_000, 12_000
QUOTED = 80  # characters that are kept of a text, to tell whether another quotes it
_MOST_CLUES = 256


class Agent(NamedTuple):
    """A sub-agent, as `sselog.stream_start` describes it."""

    id: str
    name: str
    parent: str | None  # the id of the sub-agent that started it
    tool_call: str | None  # the id of the tool call that did

    @classmethod
    def new(cls, name: str, parent: "Agent | None", tool_call: str | None) -> "Agent":
        return cls(new_id("a"), name, parent and parent.id, tool_call)


class Provisional(NamedTuple):
    """A turn that an unstreamed call has opened, perhaps ahead of the prompt that caused it."""

    ref: TurnRef
    text: str | None  # None for a call with no prompt, such as an embedding
    at: float


class OpenCall:
    """A tool call whose result has not been sent yet."""

    __slots__ = ("given", "id", "is_taken", "name", "starts")

    def __init__(self, call_id: str | None, name: str, texts: list[str]) -> None:
        self.id, self.name, self.is_taken = call_id, name, False
        self.given = tuple(map(text_clue, texts))
        self.starts = tuple(text.strip()[:QUOTED] for text in texts[1:4])


class Conversation:
    """A prompt, and the calls that go on from it within its turn."""

    __slots__ = (
        "agent", "attempt", "body", "cause", "clues", "has_tool_ids", "id", "open_calls",
        "prompt", "purpose", "ref", "served", "start", "streamed", "used", "worker",
    )  # fmt: skip

    def __init__(self, ref: TurnRef, prompt: str | None, purpose: str | None = None) -> None:
        self.ref, self.purpose = ref, purpose
        self.prompt = None if prompt is None else text_clue(prompt)
        self.start = (prompt or "").strip()[:QUOTED]
        self.id: str | None = None  # that of its first stream
        self.agent: Agent | None = None
        self.cause: Conversation | None = None  # the one that it works for
        self.clues: dict[Clue, bool] = {}  # True for those that it can be found by
        self.open_calls: tuple[OpenCall, ...] = ()
        self.has_tool_ids = self.streamed = False
        # Of its latest call.
        self.body = self.attempt = self.worker = 0
        self.served: str | None = None
        self.used = 0.0

    def lineage(self) -> Iterator["Conversation"]:
        """Itself, what it works for, and so on up to the turn's own prompt."""
        each: Conversation | None = self
        while each:
            yield each
            each = each.cause

    def has_any(self, clues: Iterable[Clue]) -> bool:
        return not self.clues.keys().isdisjoint(clues)


class Index:
    """One session's conversations, by their clues."""

    def __init__(self) -> None:
        self.members: set[Conversation] = set()
        # Most clues are of one conversation, and a table for each would triple the memory.
        self._only: dict[Clue, Conversation] = {}
        self._shared: dict[Clue, dict[Conversation, None]] = {}

    def with_clue(self, clue: Clue) -> list[Conversation]:
        """Oldest first."""
        return [self._only[clue]] if clue in self._only else list(self._shared.get(clue, ()))

    def note(self, conversation: Conversation, clues: Iterable[Clue], *, findable: bool) -> None:
        known = conversation.clues
        for clue in clues:
            if findable and not known.get(clue):
                if clue in self._only:
                    self._shared[clue] = {self._only.pop(clue): None}
                if clue in self._shared:
                    self._shared[clue][conversation] = None
                else:
                    self._only[clue] = conversation
            known[clue] = known.pop(clue, False) or findable
        if len(known) > _MOST_CLUES:
            self.forget(conversation, list(known)[:-_MOST_CLUES])

    def forget(self, conversation: Conversation, clues: Iterable[Clue]) -> None:
        for clue in clues:
            if conversation.clues.pop(clue, False) and not self._only.pop(clue, None):
                del self._shared[clue][conversation]
                if not self._shared[clue]:
                    del self._shared[clue]

    def continued_by(self, request: Evidence, hints: "Hints") -> Conversation | None:
        """The conversation that a request goes on from."""
        found = next(filter(None, map(self.with_clue, request.follows)), [])
        prompt = [] if request.prompt is None else [text_clue(request.prompt)]
        if not (found or request.is_new) and prompt:
            # Others can have the same words, and the right one may be in another process.
            found = [
                each
                for each in self.with_clue(request.history) or self.with_clue(prompt[0])
                if not (each.has_tool_ids and request.tool_ids)
                or each.has_any(request.tool_ids)
                or (each.has_any(request.tool_calls) and request.history in each.clues)
            ]
        tests = ([request.history], prompt, request.tool_ids[-1:], request.tool_calls[-1:])
        return best_of(
            found,
            *(partial(Conversation.has_any, clues=clues) for clues in (*tests, [request.setup])),
            lambda each: each.open_calls,
            *hints,
        )


Hints = tuple[Callable[[Conversation], Any], ...]


def best_of(
    found: list[Conversation], *tests: Callable[[Conversation], Any]
) -> Conversation | None:
    """Each test narrows the choice, unless none would pass it. Last, the longest unused wins."""
    for test in tests:
        if len(found) > 1:
            found = list(filter(test, found)) or found
    return min(found, key=lambda each: each.used, default=None)


class Conversations:
    """All sessions' conversations, least recently used first."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[Conversation, None] = OrderedDict()
        self._answered: OrderedDict[Conversation, None] = OrderedDict()

    def index_of(self, session: SessionState) -> Index:
        if Index not in session.notes:
            session.notes[Index] = Index()
            session.at_end.append(self._forget_session)
        index: Index = session.notes[Index]
        return index

    def keep(self, conversation: Conversation, *, waiting: bool) -> Index:
        """Counts as a use. Returns where to note its clues."""
        if conversation.ref.session.is_over:
            return Index()
        self._unlist(conversation)
        (self._waiting if waiting else self._answered)[conversation] = None
        if len(self._waiting) > MOST_WAITING:
            self._forget(next(iter(self._waiting)))
        elif len(self._waiting) + len(self._answered) > MOST:
            self._forget(next(iter(self._answered)))
        index = self.index_of(conversation.ref.session)
        index.members.add(conversation)
        return index

    def _unlist(self, conversation: Conversation) -> None:
        self._waiting.pop(conversation, None)
        self._answered.pop(conversation, None)

    def _forget(self, conversation: Conversation) -> None:
        index = self.index_of(conversation.ref.session)
        index.forget(conversation, list(conversation.clues))
        index.members.discard(conversation)
        self._unlist(conversation)

    def _forget_session(self, session: SessionState) -> None:
        for conversation in session.notes.pop(Index).members:
            self._unlist(conversation)
