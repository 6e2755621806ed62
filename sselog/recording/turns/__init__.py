"""Puts each call in a turn. Start with the two tables, in `rules` and in `guesses`.

    caller          what the calling code's context says, noted on the host's thread
    incoming        one call as the rules see it, and what a rule answers
    links           the earlier calls that it retries, goes on from or was asked for by
    rules           the rules that are certain, in their order
    guesses         the guesses, in their order
    placing         asks those two, carries out the answer, and remembers the call
    messages        places the prompts that a program logs or streams
    logged, coding_agents, web_requests, history, sub_agents
                    one kind of evidence each
    conversations   the memory of earlier calls

Everything but `caller` runs in the drain, so nothing here has a lock.

The memory has limits. It holds 16,000 conversations, about the last 20 steps of each, and 4,096 web
requests, or 64 in a named session. Sub-agents are recognised for an hour after their tool call, and
up to eight levels deep. A call that goes on from anything forgotten opens a new turn.
"""
