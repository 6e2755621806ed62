"""Which calls are a sub-agent's: those in an agent's block, and those that a tool call asked for.

A conversation is a tool call's sub-agent if its first prompt is a text in that call's arguments,
and the call's result has not been sent yet. In the task that got the tool call, it is enough that
the prompt quotes such a text.
"""

from sselog.protocol.answer import StreamedToolCall
from sselog.protocol.dialects.base import as_object, as_text
from sselog.protocol.evidence import Digest, quotes, texts_given_in
from sselog.recording.turns.caller import OpenBlock
from sselog.recording.turns.conversations import (
    DEEPEST,
    Agent,
    Conversation,
    ConversationIndex,
    OpenTool,
    best_of,
)
from sselog.recording.turns.incoming import IncomingCall, ToolThatAsked

_MOST_KEPT = 16
_NAMING_ARGUMENTS = ("subagent_type", "agent_type", "agent_name", "agent")
_LONGEST_NAME = 64
_SHORTEST_QUOTE = 8


def tool_that_asked(call: IncomingCall, near: list[Conversation]) -> ToolThatAsked | None:
    """Return the open tool call that gave this call its prompt, if there is one.

    `near` are the conversations of the task that makes the call.
    """
    prompt = call.prompt
    if prompt is None or not (call.request.is_new and call.request.is_first):
        return None
    tools = {}
    for conversation in (*call.index.with_fact(_given(prompt)), *near):
        if tool := _fitting_tool(conversation, call, is_near=conversation in near):
            tools[conversation] = tool
    found = best_of(
        list(tools),
        lambda each: prompt in tools[each].given,
        lambda each: not tools[each].is_taken,
        lambda each: each in near,
    )
    return ToolThatAsked(found, tools[found]) if found else None


def _fitting_tool(asking: Conversation, call: IncomingCall, *, is_near: bool) -> OpenTool | None:
    if not asking.is_in_a_tool(call.now) or len([*asking.lineage()]) > DEEPEST:
        return None
    someone_else_asks_too = asking.prompt == call.prompt and asking.setup == call.request.setup
    if someone_else_asks_too or call.caller.is_in_another_request_than(asking):
        return None
    tools = [tool for tool in asking.open_tools if call.prompt in tool.given]
    if not is_near:  # Only the task that got a tool call can start a second sub-agent for it.
        tools = [tool for tool in tools if not tool.is_taken]
    elif not tools:
        tools = [tool for tool in asking.open_tools if _is_quoted(tool, call.request.prompt or "")]
    return min(tools, key=lambda tool: tool.is_taken, default=None)


def _is_quoted(tool: OpenTool, prompt: str) -> bool:
    return any(len(start) >= _SHORTEST_QUOTE and quotes(prompt, start) for start in tool.starts)


def agent_for(block: OpenBlock | None, asked_by: ToolThatAsked | None) -> Agent | None:
    """Return the sub-agent that makes a call, or None for the main agent.

    A block names the agent, unless it was that agent's own tool call that asked.
    """
    if asked_by is None:
        return _agent_of(block, None, None) if block else None
    conversation, tool = asked_by
    agents_above = [each.agent for each in conversation.lineage() if each.agent]
    if block and block.agent not in agents_above:
        return _agent_of(block, conversation.agent, tool.id)
    return Agent.new(tool.name, conversation.agent, tool.id)


def _agent_of(block: OpenBlock, parent: Agent | None, tool_call: str | None) -> Agent:
    if block.agent is None:
        # An outer block that has made no call yet cannot be shown, and is passed over.
        outer = block.outer
        while outer and not outer.agent:
            outer = outer.outer
        if parent is None and outer:
            parent = outer.agent
        block.agent = Agent.new(block.name, parent, tool_call)
    return block.agent


def note_tools(
    index: ConversationIndex,
    conversation: Conversation,
    calls: list[StreamedToolCall],
    *,
    keeps_text: bool,
) -> None:
    """Remember these as its open tool calls, in the place of those that it had."""
    index.forget(conversation, _facts_of(conversation))
    tools = []
    if conversation.is_a_coding_agents:  # It can answer at once, and start the sub-agent later.
        tools = [tool for tool in conversation.open_tools[-_MOST_KEPT:] if not tool.is_taken]
    for call in calls:
        name = _agent_name(call) if keeps_text else call.name
        tools.append(OpenTool(call.id, name, texts_given_in(call)))
    conversation.open_tools = tuple(tools)
    index.note(conversation, _facts_of(conversation), findable=True)


def note_taken(index: ConversationIndex, asked_by: ToolThatAsked) -> None:
    """Remember that a sub-agent has been started for this tool call."""
    conversation, tool = asked_by
    index.forget(conversation, _facts_of(conversation))
    tool.is_taken = True
    index.note(conversation, _facts_of(conversation), findable=True)


def _agent_name(call: StreamedToolCall) -> str:
    named = map(as_text, map(as_object(call.arguments).get, _NAMING_ARGUMENTS))
    return next((name for name in named if 0 < len(name) <= _LONGEST_NAME), call.name)


def _given(text: Digest) -> Digest:
    return hash(("given", text))


def _facts_of(conversation: Conversation) -> list[Digest]:
    free = (tool for tool in conversation.open_tools if not tool.is_taken)
    return list({_given(text) for tool in free for text in tool.given})
