"""What the calling code's context says about a call: who makes it, and after which other.

A `Caller` is made on the host's thread. Everything else about it happens in the drain.
"""

import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from sselog.events.event import as_id
from sselog.events.sessions import SessionState, TurnRef, process_sid
from sselog.interrupts import reraise_interrupt
from sselog.protocol.evidence import Digest
from sselog.recording import binding, inherited
from sselog.recording.served import ServedRequest
from sselog.recording.turns.conversations import Agent, Conversation
from sselog.settings import Settings


class Block:
    """The context manager of `Recorder.agent` and `Recorder.side`, which names the calls inside."""

    def __init__(self, variable: ContextVar["OpenBlock | None"], name: object) -> None:
        self._variable, self._name = variable, as_id(name)

    def __enter__(self) -> Self:
        outer = inherited.value_of(self._variable)
        binding.bind(self, self._variable, OpenBlock(self._name, outer))
        return self

    def __exit__(self, *exception: object) -> None:
        binding.unbind(self)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


@dataclass(eq=False)
class OpenBlock:
    """One entry into a `Block`."""

    name: str
    outer: "OpenBlock | None"
    agent: Agent | None = None  # The drain sets it at the first call in an agent's block.


class ProvisionalTurn(NamedTuple):
    """A turn that a call has opened, perhaps ahead of the prompt that caused that call."""

    ref: TurnRef
    at: float
    text: str | None = None  # the start of the call's own prompt; None if it is only reserved
    instructions: Digest = 0
    is_a_sub_agents: bool = False
    follows_a_stream: bool = False


@dataclass(slots=True)
class LatestWork:
    """What a task or a session did last."""

    conversation: Conversation | None = None  # of its last call, or of its last logged prompt
    logged_prompt: Conversation | None = None
    provisional: ProvisionalTurn | None = None
    reserved: ProvisionalTurn | None = None
    early_side_work: frozenset[str] = frozenset()  # the blocks that came ahead of a prompt
    tags: dict[str, str] | None = None


@dataclass
class SessionMemory:
    """What a session remembers of its prompts and calls."""

    is_shared: bool  # by everyone who names no session
    logs_prompts: bool = False
    logged_prompt: Conversation | None = None  # the latest
    unechoed_prompt: Digest | None = None  # a stream may still repeat it
    recent: LatestWork = field(default_factory=LatestWork)

    @classmethod
    def of(cls, session: SessionState) -> "SessionMemory":
        if cls not in session.notes:
            session.notes[cls] = cls(is_shared=session.sid == process_sid())
        memory: SessionMemory = session.notes[cls]
        return memory


class Callers:
    """One recorder's context variables. A task inherits them from the code that started it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.latest: ContextVar[Caller | None] = ContextVar("sselog_caller", default=None)
        self.agent: ContextVar[OpenBlock | None] = ContextVar("sselog_agent", default=None)
        self.side: ContextVar[OpenBlock | None] = ContextVar("sselog_side", default=None)


class Caller:
    """The code that makes one request, or logs one prompt."""

    # `arrive_in` sets these.
    session: SessionState
    memory: SessionMemory
    recent: LatestWork  # the session's, but in the shared session the caller's own
    is_someone_else: bool  # its tags contradict those that `recent` had

    def __init__(
        self, callers: Callers, served: ServedRequest | None, bound: dict[str, Any]
    ) -> None:
        self.served, self.task, self.span = served, _running_task(), _active_span()
        self.agent_block = inherited.value_of(callers.agent)
        self.side_block = inherited.value_of(callers.side)
        self.request_key = _request_key(callers.settings, served, bound)
        self.request_may_be_a_chat = not callers.settings.names_its_turn_key
        self.own = LatestWork()  # what this task did last, or the one that started it
        self.tags: dict[str, str] = {}
        earlier = inherited.value_of(callers.latest)
        # A server can run a request in a copy of the context of the one before it.
        self._earlier = earlier if earlier and earlier.served is served else None

    def catch_up(self, tags: dict[str, str]) -> None:
        """Take over what the task's previous caller knew. The drain has placed that one by now."""
        self.tags = tags
        if self._earlier:
            self.own, self._earlier = replace(self._earlier.own), None

    def arrive_in(self, session: SessionState) -> None:
        """Find out what this session remembers, and forget what the task did in another."""
        last = self.own.conversation
        if last and last.ref.session is not session:
            self.own = LatestWork()
        self.session, self.memory = session, SessionMemory.of(session)
        self.recent = self.own if self.memory.is_shared else self.memory.recent
        self.is_someone_else = self.memory.is_shared and self.contradicts(self.own.tags)

    def contradicts(self, tags: dict[str, str] | None) -> bool:
        """Return whether the caller has another value for any of these tags."""
        return any(self.tags.get(key, tag) != tag for key, tag in (tags or {}).items())

    def is_in_another_request_than(self, conversation: Conversation) -> bool:
        keys = (self.request_key, conversation.request_key)
        return None not in keys and keys[0] != keys[1]

    def near(self) -> list[Conversation]:
        """Return the task's last conversation, and those that it works for."""
        return [*self.own.conversation.lineage()] if self.own.conversation else []

    def note(self, conversation: Conversation) -> None:
        """Remember a conversation as the latest of this task, and of its session."""
        self.own.conversation = self.recent.conversation = conversation
        self.own.tags = self.tags
        if self.served:
            self.served.working_in = conversation.ref


def _request_key(
    settings: Settings, served: ServedRequest | None, bound: dict[str, Any]
) -> str | None:
    """Return what tells this web request from others. Keys that the user has named come first."""
    if bound.get("turn_id") is not None:
        return f"turn_id={as_id(bound['turn_id'])}"
    if not settings.turn_key:
        return None
    keys = [f"{key}={as_id(bound[key])}" for key in settings.turn_key if bound.get(key) is not None]
    if served and not (keys and settings.names_its_turn_key):
        return served.id
    return keys[0] if keys else None


def _running_task() -> int:
    """Return a number for the running task, or else for the thread."""
    asyncio: Any = sys.modules.get("asyncio")
    task = asyncio and asyncio._get_running_loop() and asyncio.current_task()
    return hash((id(task), task.get_name())) if task else threading.get_ident()


def _active_span() -> str | None:
    """Return the host's OpenTelemetry span, as a W3C `traceparent`."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None:
        return None
    try:
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    except Exception as error:  # It may be half imported.
        reraise_interrupt(error)
    return None
