"""What the calling code's context says about a call: who makes it, and after which other."""

import sys
import threading
from contextvars import ContextVar
from typing import Any, Self

from sselog.events.event import as_id
from sselog.recording import binding
from sselog.recording.served import ServedRequest
from sselog.recording.turns.conversations import Agent, Conversation, Provisional


class AgentBlock:
    """From `Recorder.agent`. The model calls that are made inside it are one sub-agent's."""

    def __init__(self, variable: ContextVar["Role | None"], name: object) -> None:
        self._variable, self._name = variable, as_id(name)

    def __enter__(self) -> Self:
        binding.bind(self, self._variable, Role(self._name, self._variable.get()))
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


class Trail:
    """What a task, a thread or a session did last. Only the drain reads and fills it."""

    __slots__ = ("last", "provisional")

    def __init__(self) -> None:
        self.last: Conversation | None = None
        self.provisional: Provisional | None = None


class Caller:
    """Made on the host's thread, at the moment of a request or a prompt."""

    __slots__ = ("_earlier", "role", "served", "trail", "worker")

    def __init__(self, callers: "Callers", served: ServedRequest | None) -> None:
        self.served, self.role, self.worker = served, callers.role.get(), _worker()
        self.trail = Trail()
        earlier = callers.latest.get()
        # A server can run a request in a copy of the context of the one before it.
        self._earlier = earlier.trail if earlier and earlier.served is served else None

    def catch_up(self) -> None:
        """In the drain, where the calls before this one have been placed by now."""
        if earlier := self._earlier:
            self.trail.last, self.trail.provisional = earlier.last, earlier.provisional
            self._earlier = None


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
