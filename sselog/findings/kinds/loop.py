"""An agent made the same tool call and got the same result three times, with nothing new between.

Tests that are run again after each edit are no loop, because the edits are new. Nor is asking
after a job until its state changes. A loop costs the calls that asked for the repeats, and the room
that the repeats took in later calls.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sselog import format as fmt
from sselog.findings.finding import Incident, excerpt
from sselog.findings.ledger import Carried, Claim, Whole
from sselog.findings.traffic import Request, Traffic
from sselog.read.turns.tools import ToolUse

_LEAST_TIMES = 3

_Same = tuple[str, str, str | None]


def find(traffic: Traffic) -> Iterator[Incident]:
    loops = [loop for uses in traffic.tool_uses for loop in _loops_in(uses, traffic)]
    carried = _carried(traffic, loops) if loops else {}
    asked = Counter(use.asked_by for uses in traffic.tool_uses for use in uses)
    for loop in loops:
        repeats = _repeats_in(loop)
        # A call that also asked for something new was needed.
        repeated = Counter(use.asked_by for use in repeats)
        needless = [use for use in repeats if repeated[use.asked_by] == asked[use.asked_by]]
        askers = [each for each in dict.fromkeys(map(traffic.asker_of, needless)) if each]
        claims: list[Claim] = [Whole(asker) for asker in askers]
        claims += [claim for use in loop for claim in carried.get(_id_of(use), ())]
        (name, arguments, _), times = Counter(map(_sameness, loop)).most_common(1)[0]
        shown = excerpt(arguments) or "it had no arguments."
        yield Incident(
            turn=loop[0].turn,
            cause=name,
            headline=f"The model went round in circles with {name}",
            evidence=f"It made one call {times:,} times, for the same result: {shown}",
            advice="Stop the agent when a call repeats, or have the result say what to try next.",
            claims=claims,
            seconds=_seconds(askers, needless),
            estimated=any(isinstance(claim, Carried) for claim in claims),
        )


def _loops_in(uses: list[ToolUse], traffic: Traffic) -> Iterator[list[ToolUse]]:
    by_agent: defaultdict[object, list[ToolUse]] = defaultdict(list)
    for use in uses:
        by_agent[use.asked_by.agent if use.asked_by else None].append(use)
    for own in by_agent.values():
        for stretch, following in _stretches_without_news(own, traffic):
            times = Counter(map(_sameness, stretch))
            if max(times.values()) >= _LEAST_TIMES and not _ends_a_wait(following, stretch):
                yield [use for use in stretch if times[_sameness(use)] > 1]


def _ends_a_wait(following: ToolUse | None, stretch: list[ToolUse]) -> bool:
    """Return whether one of the same calls then brought something new."""
    if following is None or following.call.result is None or following.call.is_error:
        return False
    asked = following.call.name, following.call.arguments_raw
    return any((use.call.name, use.call.arguments_raw) == asked for use in stretch)


def _stretches_without_news(
    uses: list[ToolUse], traffic: Traffic
) -> Iterator[tuple[list[ToolUse], ToolUse | None]]:
    """Yield each run of repeats, led by the uses that it repeats, and the use that ends it."""
    seen: set[_Same] = set()
    news: list[ToolUse] = []
    repeats: list[ToolUse] = []
    for use in [*uses, None]:
        if use and _can_be_compared(use, traffic) and _sameness(use) in seen:
            repeats.append(use)
            continue
        if repeats:
            repeated, originals = set(map(_sameness, repeats)), list[ToolUse]()
            while news and _sameness(news[-1]) in repeated:
                originals.insert(0, news.pop())
            yield originals + repeats, use
            news, repeats = [], []
        if use:
            seen.add(_sameness(use))
            news.append(use)


def _repeats_in(loop: list[ToolUse]) -> list[ToolUse]:
    firsts = {_sameness(use): use for use in reversed(loop)}
    return [use for use in loop if firsts[_sameness(use)] is not use]


def _carried(traffic: Traffic, loops: list[list[ToolUse]]) -> dict[object, list[Carried]]:
    """Return a claim for each time that a later request carried a repeat. One of each is needed."""
    carried: dict[object, list[Carried]] = {}
    for loop in loops:
        carried |= {_id_of(use): [] for use in _repeats_in(loop[::-1]) if use.call.id}
    sids = {loop[0].turn.sid for loop in loops}
    for request in traffic.requests:
        if request.turn.sid not in sids or not request.tokens("input"):
            continue
        for block, start, tokens in request.window.placed():
            call_id = block.calls[0][0] if len(block.calls) == 1 else block.call_id
            if (request.turn.sid, call_id) in carried:
                carried[request.turn.sid, call_id].append(Carried(request, start, tokens))
    return carried


def _seconds(askers: list[Request], uses: list[ToolUse]) -> float:
    # Tools that one answer asked for can run at the same time.
    by_asker = {use.asked_by or id(use): use.duration_ms or 0 for use in uses}
    return (sum(each.stream.duration_ms or 0 for each in askers) + sum(by_asker.values())) / 1000


def _can_be_compared(use: ToolUse, traffic: Traffic) -> bool:
    """Return whether the log shows the whole result. It does not for an image or a hidden text."""
    if use.call.result is None or use.call.id in traffic.answered_with_files:
        return False
    return not fmt.HIDDEN_MARKER.search(use.call.result)


def _sameness(use: ToolUse) -> _Same:
    return use.call.name, use.call.arguments_raw, use.call.result


def _id_of(use: ToolUse) -> tuple[str, str | None]:
    return use.turn.sid, use.call.id
