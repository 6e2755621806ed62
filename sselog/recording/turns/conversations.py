"""The conversations that are in progress, and the facts by which they are found again.

Memory is bounded: past `MOST` conversations, the least recently used one is forgotten. Those that
wait for an answer or a tool go last, up to `MOST_WAITING` of them.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from sselog.events.sessions import SessionState, TurnRef, new_id
from sselog.protocol.evidence import Digest, start_of, text_digest

MOST, MOST_WAITING = 16_000, 12_000
DEEPEST = 8  # conversations that work for one another
_OPEN_FOR = 3600.0  # a tool call that is only a way to answer in JSON never gets a result
_MOST_OLD_FACTS = 64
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
        self.given = tuple(map(text_digest, texts))
        self.starts = tuple(map(start_of, texts[:4]))


@dataclass(slots=True, eq=False)
class Conversation:
    """A prompt, and the calls that go on from it within its turn, such as a tool loop."""

    ref: TurnRef
    prompt: Digest | None
    start: str  # of the prompt's text
    id: str | None = None  # that of its first stream
    purpose: str | None = None
    agent: Agent | None = None
    works_for: "Conversation | None" = None
    facts: dict[Digest, bool] = field(default_factory=dict)  # True if it can be found by one
    open_tools: tuple[OpenTool, ...] = ()
    has_tool_ids: bool = False
    streamed: bool = False  # any of its calls
    is_a_coding_agents: bool = False
    tags: dict[str, str] | None = None  # those that were bound, if the prompt was logged

    # The rest is about its latest call.
    body: Digest = 0
    history: Digest = 0
    instructions: Digest = 0
    setup: Digest = 0
    sender: Digest = 0
    prompt_before: Digest | None = None
    chooses_tools: bool = False
    answered_in_json: bool = False
    attempt: int = 0
    task: int = 0
    request_key: str | None = None
    used: float = 0.0

    @classmethod
    def about(cls, prompt: str | None, ref: TurnRef) -> "Conversation":
        return cls(ref, None if prompt is None else text_digest(prompt), start_of(prompt or ""))

    @property
    def root(self) -> "Conversation":
        """The conversation that all the others in its lineage work for."""
        return self.works_for.root if self.works_for else self

    def lineage(self) -> Iterator["Conversation"]:
        """Yield itself, what it works for, and so on up to the root."""
        each: Conversation | None = self
        while each:
            yield each
            each = each.works_for

    def is_in_a_tool(self, now: float) -> bool:
        return bool(self.open_tools) and now - self.used <= _OPEN_FOR

    def has_any(self, facts: Iterable[Digest]) -> bool:
        return not self.facts.keys().isdisjoint(facts)


def best_of(
    found: list[Conversation], *tests: Callable[[Conversation], Any]
) -> Conversation | None:
    """Return the conversation that does best in these tests, which come in order of weight.

    Each test narrows the choice, unless none would pass it. Of those that remain, the one that has
    been unused for longest wins.
    """
    for test in tests:
        if len(found) > 1:
            found = list(filter(test, found)) or found
    return min(found, key=lambda each: each.used, default=None)


class ConversationIndex:
    """One session's conversations, which can be looked up by their facts.

    A fact is a digest of something that a later request may repeat, such as a tool call's id.
    """

    def __init__(self) -> None:
        self.members: set[Conversation] = set()
        # Most facts are of one conversation, and a table for each would triple the memory.
        self._only: dict[Digest, Conversation] = {}
        self._shared: dict[Digest, dict[Conversation, None]] = {}

    def with_fact(self, fact: Digest, near: Iterable[Conversation] = ()) -> list[Conversation]:
        """Return those that have it. Of very many, only the first few and any of `near`."""
        if fact in self._only:
            return [self._only[fact]]
        shared = self._shared.get(fact, {})
        return [*islice(shared, _MOST_CANDIDATES), *(each for each in near if each in shared)]

    def note(self, conversation: Conversation, facts: list[Digest], *, findable: bool) -> None:
        """Give a conversation these facts. If they are `findable`, `with_fact` will return it."""
        self.forget(conversation, facts)
        findable = findable and conversation in self.members  # else nothing would remove them
        for fact in facts:
            conversation.facts[fact] = findable
            if findable:
                self._add(fact, conversation)

    def _add(self, fact: Digest, conversation: Conversation) -> None:
        if fact in self._only:
            self._shared[fact] = {self._only.pop(fact): None}
        if fact in self._shared:
            self._shared[fact][conversation] = None
        else:
            self._only[fact] = conversation

    def forget_oldest(self, conversation: Conversation) -> None:
        self.forget(conversation, list(conversation.facts)[:-_MOST_OLD_FACTS])

    def forget(self, conversation: Conversation, facts: Iterable[Digest]) -> None:
        for fact in facts:
            if conversation.facts.pop(fact, False) and not self._only.pop(fact, None):
                del self._shared[fact][conversation]
                if not self._shared[fact]:
                    del self._shared[fact]


class Conversations:
    """All sessions' conversations, least recently used first."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[Conversation, None] = OrderedDict()
        self._answered: OrderedDict[Conversation, None] = OrderedDict()

    def index_of(self, session: SessionState) -> ConversationIndex:
        if ConversationIndex not in session.notes:
            session.notes[ConversationIndex] = ConversationIndex()
            session.at_end.append(self._forget_session)
        index: ConversationIndex = session.notes[ConversationIndex]
        return index

    def keep(self, conversation: Conversation, *, waiting: bool) -> ConversationIndex:
        """Remember it as just used, and return the index in which to note its facts."""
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
        index.forget(conversation, list(conversation.facts))
        index.members.discard(conversation)
        self._unlist(conversation)

    def _forget_session(self, session: SessionState) -> None:
        for conversation in list(self.index_of(session).members):
            self._forget(conversation)
