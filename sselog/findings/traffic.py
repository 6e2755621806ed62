"""What the kinds of finding look at."""

import re
from dataclasses import dataclass, field
from typing import Any

from sselog.findings.blocks import Block
from sselog.findings.window import Window
from sselog.protocol.dialects.base import Json
from sselog.read.turns.model import Stream, Turn
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tools import ToolUse

STALL_SECONDS = 10
UNNAMED_TOOL = "an unknown tool"

_OF_AN_MCP_SERVER = re.compile(r"mcp__(.+?)__")


@dataclass(eq=False)
class Request:
    """One attempt at a call to a model."""

    turn: Turn
    draft: StreamDraft
    headers: Json = field(default_factory=dict)  # of the response
    events: list[tuple[float, bool]] = field(default_factory=list)  # see `TrafficReader`
    body: Json = field(default_factory=dict)  # empty if it was not stored
    window: Window = field(default_factory=lambda: Window([], []))
    earlier: "Request | None" = field(default=None, repr=False)  # whose cache it could have read
    goes_on: bool = False  # with that one's conversation; else only their starts are alike

    @property
    def stream(self) -> Stream:
        return self.draft.row

    def tokens(self, kind: str) -> int:
        """Return the provider's count of `input`, `output`, `cache_read` or `cache_write`."""
        usage: Any = self.stream.usage or {}
        return usage.get(f"{kind}_tokens") or 0


@dataclass
class Traffic:
    """The requests and tool calls of some whole turns. Every list is oldest first."""

    turns: list[Turn]
    calls: list[list[Request]]  # each with its attempts
    requests: list[Request]
    tool_uses: list[list[ToolUse]]  # for each turn
    tool_names: dict[str, str]  # by the id of a tool call
    answered_with_files: set[str]  # the ids of tool calls whose results have an image or the like

    def __post_init__(self) -> None:
        self._by_draft = {request.draft: request for request in self.requests}

    def asker_of(self, use: ToolUse) -> Request | None:
        return self._by_draft.get(use.asked_by) if use.asked_by else None

    def tool_of(self, result: Block) -> str:
        return result.name or self.tool_names.get(result.call_id or "", UNNAMED_TOOL)


def mcp_server_of(tool: str) -> str | None:
    """Return the server in a coding agent's name for a tool, as in `mcp__github__search`."""
    named = _OF_AN_MCP_SERVER.match(tool)
    return named[1] if named else None
