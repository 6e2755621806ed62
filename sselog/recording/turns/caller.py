"""What the calling code's context says about a call: who makes it, and after which other."""

import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from sselog.events.event import as_id
from sselog.events.sessions import SessionState, TurnRef, process_sid
from sselog.interrupts import reraise_interrupt
from sselog.protocol.evidence import Clue
from sselog.recording import binding, inherited
from sselog.recording.served import ServedRequest
from sselog.recording.turns.conversations import Agent, Conversation


class AgentBlock:
    """From `Recorder.agent`. The model calls that are made inside it are one sub-agent's."""

    def __init__(self, variable: ContextVar["Role | None"], name: object) -> None:
        self._variable, self._name = variable, as_id(name)

    def __enter__(self) -> Self:
        binding.bind(self, self._variable, Role(self._name, inherited.value_of(self._variable)))
        return self

    def __exit__(self, *exception: object) -> None:
        binding.unbind(self)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


class Role:
    """One entry into an `AgentBlock`."""

    def __init__(self, name: str, outer: "Role | None") -> None:
        self.name, self.outer = name, outer
        self.agent: Agent | None = None  # from its first call on; only the drain sets it


class Ahead(NamedTuple):
    """A turn that a call has opened, perhaps ahead of the prompt that caused it."""

    ref: TurnRef
    at: float
    text: str = ""  # of the call's own prompt
    instructions: Clue = 0
    is_agents: bool = False
    is_an_aside: bool = False  # it is unstreamed, where prompts have been streamed


@dataclass(slots=True)
class Trail:
    """What a task, a thread or a session did last. Only the drain reads and fills it."""

    last: Conversation | None = None
    asked_at: float = 0.0  # when it last sent a turn's own prompt
    logged: Conversation | None = None
    ahead: Ahead | None = None
    reserved: Ahead | None = None  # by an embedding
    tags: dict[str, str] | None = None


class SessionMemory:
    """What a session remembers of its prompts and calls."""

    def __init__(self, sid: str) -> None:
        self.is_shared = sid == process_sid()  # by everyone who names no session
        self.logs_prompts = False
        self.logged: Conversation | None = None  # the latest prompt
        self.unechoed: Clue | None = None
        self.trail = Trail()

    @classmethod
    def of(cls, session: SessionState) -> "SessionMemory":
        return session.notes.get(cls) or session.notes.setdefault(cls, cls(session.sid))  # type: ignore[no-any-return]


class Caller:
    """Made on the host's thread, at the moment of a request or a prompt. The drain uses it."""

    # From `arrive_in` on.
    session: SessionState
    recent: Trail  # the session's, or in the process's own session the caller's
    is_someone_else: bool  # its tags contradict those that `recent` had

    def __init__(self, callers: "Callers", served: ServedRequest | None) -> None:
        self.served, self.role, self.worker = served, inherited.value_of(callers.role), _worker()
        self.trail, self.span = Trail(), _active_span()
        self.tags: dict[str, str] = {}
        earlier = inherited.value_of(callers.latest)
        # A server can run a request in a copy of the context of the one before it.
        self._earlier = earlier if earlier and earlier.served is served else None

    def catch_up(self, tags: dict[str, str]) -> None:
        """The calls before this one have been placed by now."""
        self.tags = tags
        if self._earlier:
            self.trail, self._earlier = replace(self._earlier.trail), None

    def arrive_in(self, session: SessionState) -> None:
        if self.trail.last and self.trail.last.ref.session is not session:
            self.trail = Trail()
        memory = SessionMemory.of(session)
        self.session, self.recent = session, self.trail if memory.is_shared else memory.trail
        self.is_someone_else = memory.is_shared and self.contradicts(self.trail.tags)

    def contradicts(self, tags: dict[str, str] | None) -> bool:
        return any(self.tags.get(key, tag) != tag for key, tag in (tags or {}).items())

    def near(self) -> list[Conversation]:
        """The caller's last conversation, and those that it works for."""
        return [*self.trail.last.lineage()] if self.trail.last else []

    def note(self, conversation: Conversation) -> None:
        self.trail.last = self.recent.last = conversation
        self.trail.tags = self.tags


class Callers:
    """One recorder's context variables. A task inherits them from the code that started it."""

    def __init__(self) -> None:
        self.latest: ContextVar[Caller | None] = ContextVar("sselog_caller", default=None)
        self.role: ContextVar[Role | None] = ContextVar("sselog_agent", default=None)


def _worker() -> int:
    """The running task, else the thread."""
    asyncio: Any = sys.modules.get("asyncio")
    task = asyncio and asyncio._get_running_loop() and asyncio.current_task()
    return hash((id(task), task.get_name())) if task else threading.get_ident()


def _active_span() -> str | None:
    """The host's OpenTelemetry span, as a W3C `traceparent`."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    try:
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    except Exception as error:  # it may be half imported
        reraise_interrupt(error)
    return None
