"""The conversations that are in progress, and their index.

Memory is bounded: past `MOST` conversations, the least recently used one is forgotten. Those that
wait for an answer or a tool go last, up to `MOST_WAITING` of them.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from sselog.events.sessions import SessionState, TurnRef, new_id
from sselog.protocol.evidence import Clue, start_of, text_clue

MOST, MOST_WAITING = 16_000, 12_000
DEEPEST = 8  # conversations that work for one another
_OPEN_FOR = 3600.0  # a tool call that is only a way to answer in JSON never gets a result
_MOST_OLD_CLUES = 64
_MOST_CANDIDATES = 32


class Agent(NamedTuple):
    """A sub-agent, as `sselog.stream_start` describes it."""

    id: str
    name: str
    parent: str | None  # the id of the sub-agent that started it
    tool_call: str | None  # the id of the tool call that did

    @classmethod
    def new(cls, name: str, parent: "Agent | None", tool_call: str | None) -> "Agent":
        return cls(new_id("a"), name, parent.id if parent else None, tool_call)


class OpenTool:
    """A tool call whose result has not been sent yet."""

    __slots__ = ("given", "id", "is_taken", "name", "starts")

    def __init__(self, call_id: str | None, name: str, texts: list[str]) -> None:
        self.id, self.name, self.is_taken = call_id, name, False
        self.given = tuple(map(text_clue, texts))
        self.starts = tuple(map(start_of, texts[:4]))


class Conversation:
    """A prompt, and the calls that go on from it within its turn."""

    __slots__ = (
        "agent", "attempt", "body", "cause", "chooses_tools", "clues", "has_tool_ids", "history",
        "id", "instructions", "is_told", "open_tools", "prompt", "purpose", "ref", "served",
        "start", "streamed", "tags", "used", "was_replaced", "worker",
    )  # fmt: skip

    def __init__(self, ref: TurnRef, prompt: str | None) -> None:
        self.ref = ref
        self.prompt = None if prompt is None else text_clue(prompt)
        self.start = start_of(prompt or "")
        self.id: str | None = None  # that of its first stream
        self.tags: dict[str, str] | None = None  # those that were bound, if the prompt was logged
        self.purpose: str | None = None
        self.agent: Agent | None = None
        self.cause: Conversation | None = None  # the one that it works for
        self.clues: dict[Clue, bool] = {}  # True for those that it can be found by
        self.open_tools: tuple[OpenTool, ...] = ()
        self.has_tool_ids = self.chooses_tools = self.is_told = self.streamed = False
        # Of its latest call.
        self.body = self.history = self.instructions = self.attempt = self.worker = 0
        self.served: str | None = None
        self.used = 0.0
        self.was_replaced = False  # it failed, and another model was asked

    @property
    def root(self) -> "Conversation":
        """That of the turn's own prompt."""
        return self.cause.root if self.cause else self

    def lineage(self) -> Iterator["Conversation"]:
        """Itself, what it works for, and so on up to the root."""
        each: Conversation | None = self
        while each:
            yield each
            each = each.cause

    def is_in_a_tool(self, now: float) -> bool:
        return bool(self.open_tools) and now - self.used <= _OPEN_FOR

    def has_any(self, clues: Iterable[Clue]) -> bool:
        return not self.clues.keys().isdisjoint(clues)


def best_of(
    found: list[Conversation], *tests: Callable[[Conversation], Any]
) -> Conversation | None:
    """Each test narrows the choice, unless none would pass it. Last, the longest unused wins."""
    for test in tests:
        if len(found) > 1:
            found = list(filter(test, found)) or found
    return min(found, key=lambda each: each.used, default=None)


class Index:
    """One session's conversations, by their clues."""

    def __init__(self) -> None:
        self.members: set[Conversation] = set()
        # Most clues are of one conversation, and a table for each would triple the memory.
        self._only: dict[Clue, Conversation] = {}
        self._shared: dict[Clue, dict[Conversation, None]] = {}

    def with_clue(self, clue: Clue, near: Iterable[Conversation] = ()) -> list[Conversation]:
        """Where very many have it: those that have had it longest, and any of `near`."""
        if clue in self._only:
            return [self._only[clue]]
        shared = self._shared.get(clue, {})
        return [*islice(shared, _MOST_CANDIDATES), *(each for each in near if each in shared)]

    def note(self, conversation: Conversation, clues: list[Clue], *, findable: bool) -> None:
        self.forget(conversation, clues)
        findable = findable and conversation in self.members  # else nothing would remove them
        for clue in clues:
            conversation.clues[clue] = findable
            if findable and clue in self._only:
                self._shared[clue] = {self._only.pop(clue): None}
            if findable and clue in self._shared:
                self._shared[clue][conversation] = None
            elif findable:
                self._only[clue] = conversation

    def forget_oldest(self, conversation: Conversation) -> None:
        self.forget(conversation, list(conversation.clues)[:-_MOST_OLD_CLUES])

    def forget(self, conversation: Conversation, clues: Iterable[Clue]) -> None:
        for clue in clues:
            if conversation.clues.pop(clue, False) and not self._only.pop(clue, None):
                del self._shared[clue][conversation]
                if not self._shared[clue]:
                    del self._shared[clue]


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
        index = self.index_of(conversation.ref.session)
        if conversation.ref.session.is_over:
            return index
        self._unlist(conversation)
        (self._waiting if waiting else self._answered)[conversation] = None
        if len(self._waiting) > MOST_WAITING:
            self._forget(next(iter(self._waiting)))
        elif len(self._waiting) + len(self._answered) > MOST:
            self._forget(next(iter(self._answered)))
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
        for conversation in list(self.index_of(session).members):
            self._forget(conversation)
