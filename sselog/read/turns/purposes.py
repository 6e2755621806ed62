"""Decides which of a turn's calls gave the person's answer, and which only worked on the side.

This is the one place where that is judged. The writer names sub-agents, embeddings and `rec.side`.
The other calls form conversations, each with its fallbacks. Then `SIGNS_OF_SIDE_WORK` are tried in
order. Each sets aside the conversations that show it, unless that would leave none. What is left is
main.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from sselog.format import MAIN, SIDE, SUB_AGENT
from sselog.protocol.endpoints import EMBEDDINGS
from sselog.protocol.evidence import asks_for_a_title
from sselog.read.turns.calls import Call, has_failed
from sselog.read.turns.model import COMPLETE
from sselog.read.turns.streams import Question, StreamDraft

_MOST_CANDIDATES = 64
_LONGEST_TITLE = 60  # tokens


@dataclass(eq=False)
class Conversation:
    """Calls that go on from each other, or stand in for each other."""

    calls: list[Call] = field(default_factory=list)
    carries_prompt: bool = False  # it sends the person's words, alone or with others around them
    next_search: int | None = None  # the number of the first embedding that began after its end

    @property
    def first(self) -> StreamDraft:
        return self.calls[0][0]

    @property
    def last(self) -> StreamDraft:
        return self.calls[-1][-1]

    @property
    def question(self) -> Question:
        return self.first.question or Question()

    @property
    def streamed(self) -> bool:
        return any(call[0].row.streamed for call in self.calls)

    @property
    def is_complete(self) -> bool:
        return self.last.ending.row.outcome == COMPLETE

    @property
    def is_brief(self) -> bool:
        """Whether it finished, and said no more than a verdict, a route or a search query."""
        return self.is_complete and self.last.is_brief

    @property
    def is_json(self) -> bool:
        return self.question.asks_for_json or self.last.text_is_json


Conversations = list[Conversation]


def ran_inside_a_tool(conversations: Conversations) -> Conversations:
    """It began and ended between two steps of another's tool loop."""
    found, busy_until = [], -1
    for each in conversations:
        if each.last.number < busy_until and each.first.declared != MAIN:
            found.append(each)
        if any(call[-1].row.outcome == COMPLETE for call in each.calls[:-1]):
            busy_until = max(busy_until, each.last.number)
    return found


def wrote_a_title(conversations: Conversations) -> Conversations:
    """It asked for a title, and got nothing longer."""
    titles = [each for each in conversations if each.question.asks_for_a_title]
    return [each for each in titles if each.last.length <= _LONGEST_TITLE]


def did_not_stream(conversations: Conversations) -> Conversations:
    """A program that streams anything streams what the person reads."""
    return [each for each in conversations if not each.streamed]


def failed_before_the_answer(conversations: Conversations) -> Conversations:
    """It failed, and the program went on and got an answer, as after a check that may fail."""
    answers = [each for each in conversations if each.is_complete][-_MOST_CANDIDATES:]

    def was_passed_over(failed: Conversation) -> bool:
        later = [each for each in answers if each.first.number >= failed.last.streams_begun]
        at_length = [each for each in later if not each.is_brief]
        if failed.carries_prompt:
            return any(each.carries_prompt for each in at_length)
        return bool(at_length) or any(each.carries_prompt for each in later)

    return [each for each in conversations if has_failed(each.calls[-1]) and was_passed_over(each)]


def answered_in_json(conversations: Conversations) -> Conversations:
    """It gave JSON, where another gave the person prose: afterwards, or at some length."""
    prose = [each for each in conversations if not each.is_json]
    if any(each.is_complete and not each.is_brief for each in prose):
        return [each for each in conversations if each.is_json]
    last_prose = max((each.first.number for each in prose), default=-1)
    return [each for each in conversations if each.is_json and each.first.number < last_prose]


def was_brief(conversations: Conversations) -> Conversations:
    """It was brief, where another said more or failed. Of brief ones, the last step counts."""
    brief = [each for each in conversations if each.is_brief]
    if len(brief) < len(conversations):
        return brief
    answer = max(brief, key=lambda each: (each.question.has_tools, each.first.number))
    return [each for each in brief if _step_of(each) != _step_of(answer)]


def came_before_the_search(conversations: Conversations) -> Conversations:
    """An embedding followed it, and then another call sent the prompt: it rewrote the query."""
    asked = (each.first.number for each in conversations if each.carries_prompt)
    last_asked = max(asked, default=-1)
    searched = [each for each in conversations if each.is_complete and not each.question.has_tools]
    return [each for each in searched if each.next_search and each.next_search < last_asked]


def had_a_lesser_model(conversations: Conversations) -> Conversations:
    """Another model than that of the longest answer said less, or failed after that answer."""
    longest = max(conversations, key=lambda each: each.last.length)
    if not longest.is_complete:
        return []
    model, last_number = longest.first.request.model, longest.last.number
    others = [each for each in conversations if each.first.request.model != model]
    return [each for each in others if each.is_complete or each.first.number > last_number]


def _step_of(conversation: Conversation) -> object:
    """Return what is the same in all runs of one step of a backend."""
    return conversation.first.request.model, conversation.question.instructions_label


SIGNS_OF_SIDE_WORK: tuple[Callable[[Conversations], Conversations], ...] = (
    ran_inside_a_tool,
    wrote_a_title,
    did_not_stream,
    failed_before_the_answer,
    answered_in_json,
    was_brief,
    came_before_the_search,
    had_a_lesser_model,
)


def assign_purposes(calls: list[Call], prompt: str | None) -> None:
    """Give each attempt of these calls to models its `purpose` and its `conversation`."""
    undecided = []
    for call in calls:
        if call[0].declared == SIDE:
            _assign([call], SIDE)
        elif call[0].agent:
            _assign([call], SUB_AGENT)
        else:
            undecided.append(call)
    conversations = _conversations_of(undecided)
    searches = [call[0].number for call in calls if call[-1].row.dialect == EMBEDDINGS]
    for each in conversations:
        later = (number for number in searches if number >= each.last.streams_begun)
        each.next_search = next(later, None)
    main = _without_side_work(conversations, prompt) if len(conversations) > 1 else None
    for each in conversations:
        # Nothing can be said against a stream whose request is unknown, or a coding agent's word.
        is_beyond_doubt = each.first.question is None or each.first.row.placed_by == "agent"
        _assign(each.calls, MAIN if is_beyond_doubt or main is None or each in main else SIDE)


def _without_side_work(conversations: Conversations, prompt: str | None) -> set[Conversation]:
    """Try the signs of side work in their order, and return the conversations that remain."""
    for each in conversations:
        has_the_words = prompt is not None and prompt.strip() in (each.question.prompt or "")
        each.carries_prompt = has_the_words or each.first.declared == MAIN
    person_wants_a_title = asks_for_a_title(prompt or "")
    for sign in SIGNS_OF_SIDE_WORK:
        if sign is wrote_a_title and person_wants_a_title:
            continue
        side = set(sign(conversations))
        conversations = [each for each in conversations if each not in side] or conversations
    return set(conversations)


def _assign(calls: list[Call], purpose: str) -> None:
    conversation = calls[0][0].conversation
    for call in calls:
        for stream in call:
            stream.row.purpose, stream.conversation = purpose, conversation


def _conversations_of(calls: list[Call]) -> Conversations:
    found: Conversations = []
    by_id: dict[object, Conversation] = {}
    for call in calls:
        first = call[0]
        conversation = by_id.get(first.conversation)
        if conversation is None and found and first.question and first.question.brings_results:
            # The writer begins a new one at each new user text, also beside tools' results.
            latest = islice(reversed(found), _MOST_CANDIDATES)
            conversation = max(latest, key=lambda each: _fit(each.last, first))
        if conversation is None:
            conversation = Conversation()
            found.append(conversation)
        conversation.calls.append(call)
        for stream in filter(None, (*call, call[-1].fallback)):
            by_id[stream.conversation] = conversation
    return found


def _fit(earlier: StreamDraft, later: StreamDraft) -> tuple[bool, bool, bool]:
    """Rate how likely it is that the later stream brings the earlier one's results."""
    called_a_tool = "tool" in (earlier.row.stop_reason or "")
    has_tools = earlier.question is not None and earlier.question.has_tools
    return called_a_tool, has_tools, earlier.request.model == later.request.model
