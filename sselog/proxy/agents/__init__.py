"""What is known of each coding agent: how to redirect it, and what its requests mean."""

import re
from functools import partial
from typing import TYPE_CHECKING, Protocol

from sselog.protocol.hints import AgentHints
from sselog.protocol.http import RawRequest, Request
from sselog.proxy.agents import claude, codex, gemini, opencode
from sselog.proxy.launch_plan import Plan
from sselog.proxy.programs import name_of

if TYPE_CHECKING:
    from sselog.recorder import Recorder
    from sselog.taps.exchange import Exchange


class CodingAgent(Protocol):
    def redirect(self, plan: Plan) -> None: ...

    def session_of(self, sent: RawRequest) -> str | None:
        """Return a request's session: "" if it names none, and None if it is not this agent's.

        This runs on the proxy's thread.
        """

    def hints_of(self, sent: RawRequest, request: Request) -> AgentHints:
        """Return what a request says about itself. This runs in the drain."""


_AGENTS: dict[str, CodingAgent] = {
    "claude": claude, "codex": codex, "gemini": gemini, "opencode": opencode,
}  # fmt: skip
_SESSION_ID = re.compile(r"\w[\w.:-]{0,127}", re.ASCII)
_NAME_AND_VERSION = re.compile(r"[\w.-]{1,32}/\d[\w.+-]{0,30}", re.ASCII)


def agent_run_by(program: str) -> CodingAgent | None:
    return _AGENTS.get(name_of(program))


def open_exchange(recorder: "Recorder", default_sid: str, sent: RawRequest) -> "Exchange":
    """Start to record a proxied request. An agent is known by its headers, however it was run."""
    from sselog.taps.exchange import Exchange

    sessions = ((agent, agent.session_of(sent)) for agent in _AGENTS.values())
    agent, sid = next((each for each in sessions if each[1] is not None), (None, None))
    read_hints = partial(_hints_of, agent, sent) if agent else lambda request: None
    with recorder.session(sid if sid and _SESSION_ID.fullmatch(sid) else default_sid):
        return Exchange(recorder._pipeline, lambda: sent, read_hints=read_hints)


def _hints_of(agent: CodingAgent, sent: RawRequest, request: Request) -> AgentHints:
    named = _NAME_AND_VERSION.match(sent.header("user-agent") or "")
    return agent.hints_of(sent, request)._replace(version=named[0] if named else None)
