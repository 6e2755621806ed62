"""Looks up the earlier calls that a call is linked to, once, before any rule is asked.

The links are tried from the closest to the loosest, and stored on the `IncomingCall`:

1. It retries a request that failed: `earlier`, with `is_retry`.
2. It brings tools' results to a conversation: `earlier`.
3. It brings a new prompt after a known answer: `follows_on`.
4. Its prompt is an argument of an open tool call: `asked_by`. This can hold beside the third.
"""

from sselog.protocol.hints import AgentHints, SubAgent
from sselog.recording.turns import coding_agents, history, logged, sub_agents
from sselog.recording.turns.incoming import IncomingCall


def look_up_links(call: IncomingCall) -> None:
    """Fill in the call's links, from a coding agent's hints or else from its history."""
    if call.hints and not call.hints.is_side:
        _link_by_hints(call, call.hints)
        return

    has_logged_a_prompt = logged.just_logged(call.caller) is not None
    sdk_calls_it_a_retry = (call.request.attempt or 1) > 1
    if sdk_calls_it_a_retry or not has_logged_a_prompt:
        call.earlier = history.retried_by(call)
    call.is_retry = call.earlier is not None
    if not (call.is_retry or call.hints):  # A coding agent's side call goes on from nothing.
        _link_by_history(call, has_logged_a_prompt=has_logged_a_prompt)


def _link_by_hints(call: IncomingCall, hints: AgentHints) -> None:
    call.earlier = coding_agents.continued_by(call.index, hints)
    if call.earlier:
        call.is_retry = history.has_failed(call.earlier)
    elif hints.agent:
        parent_agent = SubAgent(hints.agent.parent) if hints.agent.parent else None
        parent = coding_agents.latest_of(call.index, parent_agent)
        call.asked_by = sub_agents.tool_that_asked(call, [*parent.lineage()] if parent else [])


def _link_by_history(call: IncomingCall, *, has_logged_a_prompt: bool) -> None:
    if continued := history.continued_by(call):
        # A sub-agent's further instructions are no person's prompts.
        instructs_a_sub_agent = continued.agent and not has_logged_a_prompt
        if instructs_a_sub_agent or not call.request.is_new:
            call.earlier = continued
            return
        call.follows_on = continued
        sub_agents.note_tools(call.index, continued, [], keeps_text=False)
    if not (call.is_side_work or logged.unsent_prompt_in(call)):
        call.asked_by = sub_agents.tool_that_asked(call, call.caller.near())
