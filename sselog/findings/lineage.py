"""Gives each request its window, and the earlier request whose cache it could have read.

That is the latest of its own conversation. The first request of a conversation gets a recent one
to the same model that starts alike, from any session.
"""

from collections import defaultdict, deque
from datetime import datetime

from sselog.findings.blocks import Block, Cutter, held_answer
from sselog.findings.traffic import Request
from sselog.findings.window import Window
from sselog.format import SIDE
from sselog.protocol.requests import has_attachment
from sselog.read.requests.histories import parent_named_in
from sselog.read.turns.tool_clock import after

_NAMES_HELD_CONTENT = ("conversation", "cachedContent", "cached_content", "prompt")
_MOST_CONVERSATIONS = 32  # of one agent in one session
_MOST_STARTS = 16  # for one model
_ALIKE_IN_SIZE = 0.05

_RequestsByKey = defaultdict[object, deque[Request]]  # the newest first


class Lineage:
    """Links requests to the earlier ones that they go on from. Feed it the oldest first."""

    def __init__(self) -> None:
        self.tool_names: dict[str, str] = {}  # by the ids of the tool calls in the histories
        self.answered_with_files: set[str] = set()  # the ids of such tool calls
        self._cutter = Cutter()
        self._by_answer: dict[str, Request] = {}
        self._latest = defaultdict[object, deque[Request]](
            lambda: deque(maxlen=_MOST_CONVERSATIONS)
        )
        self._by_model = _RequestsByKey(lambda: deque(maxlen=_MOST_STARTS))

    def add(self, request: Request) -> None:
        stream, agent = request.stream, request.draft.agent
        request.window = window = self._window_of(request)
        latest = self._latest[request.turn.sid, agent.id if agent else None]
        of_its_model = self._by_model[stream.url, stream.model]

        own = _in_its_conversation(request, latest)
        if own:
            request.earlier, request.goes_on = own, True
            window.scale(request.tokens("input"), own.window)
            self._note_tools(window.blocks[window.blocks_shared_with(own.window) :])
        else:
            request.earlier = _with_a_like_start(request, of_its_model)
            window.scale(request.tokens("input"), None)
            self._note_tools(window.blocks)

        if request.draft.response_id:
            self._by_answer[request.draft.response_id] = request
        if request.tokens("input"):
            if own and not _branches_off(request, own):
                latest.remove(own)
            latest.appendleft(request)
            of_its_model.appendleft(request)

    def _note_tools(self, new_blocks: list[Block]) -> None:
        answered: list[str] = []  # since the model last spoke
        for block in new_blocks:
            self.tool_names.update(call for call in block.calls if call[0])
            if block.kind == "answers":
                answered = []
            elif block.call_id:
                answered.append(block.call_id)
            # Where a result can only be text, its file follows it as a message.
            if block.kind == "files" or (block.call_id and _holds_a_file(block)):
                self.answered_with_files.update(answered)

    def _window_of(self, request: Request) -> Window:
        body = request.body
        named = parent_named_in(body)
        parent = self._by_answer.get(named)
        held = list(parent.window.conversation) if parent else []
        if parent and parent.tokens("output"):  # A warm-up has no answer.
            held.append(held_answer(named, parent.tokens("output")))
        is_whole = parent.window.is_whole if parent else not named
        is_whole &= not any(map(body.get, _NAMES_HELD_CONTENT))
        own = self._cutter.conversation_of(body, is_its_start=not (parent and parent.window.blocks))
        return Window(self._cutter.head_of(body), held + own, is_whole=is_whole)


def _holds_a_file(result: Block) -> bool:
    parts = result.value.get("content") or result.value.get("output")
    return has_attachment({"content": parts})


def _branches_off(request: Request, earlier: Request) -> bool:
    """Return whether it is a side call, so that the conversation goes on without it."""
    return request.stream.purpose == SIDE and earlier.stream.purpose != SIDE


def _in_its_conversation(request: Request, latest: deque[Request]) -> Request | None:
    """Return the earlier request of the same conversation, going by the blocks they share."""
    window = request.window
    candidates = [each for each in latest if _cached_at(each) <= request.stream.time]
    if not window.blocks:  # Without the requests, only the writer's word is left.
        same = (
            each for each in candidates if each.draft.conversation == request.draft.conversation
        )
        return next(same, None)
    answers = set(window.answers)
    if not answers:
        return None
    candidates = [each for each in candidates if each.window.blocks]
    if extended := [each for each in candidates if window.extends(each.window)]:
        return max(extended, key=lambda each: len(each.window.blocks))
    # Separate questions after the same worked examples have all their answers in common.
    candidates = [each for each in candidates if each.window.answers != window.answers]
    related = [
        each
        for each in candidates
        if each.window.digests[-1] in window.digest_set
        or not answers.isdisjoint(each.window.digest_set)
    ]
    return max(
        related, key=lambda each: len(window.digest_set & each.window.digest_set), default=None
    )


def _with_a_like_start(request: Request, of_its_model: deque[Request]) -> Request | None:
    """Return a request with the same tools and system prompt, or else with nearly their size."""
    head = request.window.head
    if not head:
        return None
    digests, weight = [each.digest for each in head], sum(each.weight for each in head)
    alike = None
    for earlier in of_its_model:
        if _cached_at(earlier) > request.stream.time:
            continue
        if [each.digest for each in earlier.window.head] == digests:
            return earlier
        difference = abs(sum(each.weight for each in earlier.window.head) - weight)
        if alike is None and difference <= _ALIKE_IN_SIZE * weight:
            alike = earlier
    return alike


def _cached_at(request: Request) -> datetime:
    """Return when the provider's cache had this prompt, which is once the answer had begun."""
    stream = request.stream
    # A record's time is cut to the millisecond.
    return after(stream.time, (stream.first_event_ms or stream.duration_ms or 0) - 1)
