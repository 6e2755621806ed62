"""Places the user messages that a program logs, or sends inside a stream."""

from typing import NamedTuple

from sselog.events.event import Event
from sselog.events.sessions import TurnRef
from sselog.protocol.evidence import Digest, text_digest
from sselog.recording.sequencer import Sequencer
from sselog.recording.served import ServedRequest
from sselog.recording.turns import logged, web_requests
from sselog.recording.turns.caller import Caller, SessionMemory
from sselog.recording.turns.conversations import Conversation, Conversations
from sselog.recording.turns.guesses import is_about, still_waiting
from sselog.recording.turns.placing import TEXT_KEPT


class LoggedPrompt(NamedTuple):
    """As much of a prompt as the rules need. Its whole text could take too much memory."""

    digest: Digest
    start: str

    @classmethod
    def of(cls, text: str) -> "LoggedPrompt":
        return cls(text_digest(text), text[: TEXT_KEPT + 1])


def write_logged_message(
    sequencer: Sequencer,
    conversations: Conversations,
    message: Event,
    given: LoggedPrompt,
    caller: Caller,
) -> TurnRef:
    """Write a prompt that the program has logged, and return its turn.

    The turn is a new one, unless calls have opened it ahead of the prompt. `given` is the text
    before any redaction.
    """
    now = sequencer.inbox.now
    caller.arrive_in(sequencer.sessions.use(message.sid, now, message.cwd))
    if message.turn_id is None and (waiting := _turn_waiting_for(given.start, caller, now)):
        message.turn_id = waiting.turn.id
    ref = sequencer.write_message(message)

    prompt = Conversation.about(given.start, ref)
    prompt.prompt = caller.memory.unechoed_prompt = given.digest
    caller.memory.logs_prompts = True
    caller.recent.provisional = caller.recent.reserved = None
    logged.note_prompt(conversations.keep(prompt, waiting=False), prompt, caller)
    caller.note(prompt)
    if web_request := web_requests.note_turn(caller, ref):
        web_request.has_prompt = web_request.prompt_was_logged = True
    if caller.served:
        caller.served.note_prompt(given.digest, ref)
    return ref


def _turn_waiting_for(prompt: str, caller: Caller, now: float) -> TurnRef | None:
    if web_request := web_requests.known_request(caller):
        return None if web_request.prompt_was_logged else web_request.ref
    provisional = still_waiting(caller.recent.provisional, caller, now)
    if provisional and is_about(provisional, prompt):
        return provisional.ref
    reserved = still_waiting(caller.recent.reserved, caller, now)
    return reserved and reserved.ref


def write_streamed_message(
    sequencer: Sequencer, message: Event, ref: TurnRef, served: ServedRequest | None
) -> TurnRef:
    """Write a prompt that came inside a stream, and return the turn where that stream goes on.

    It opens a turn, unless it only repeats a prompt that is in the file already.
    """
    memory, digest = SessionMemory.of(ref.session), text_digest(message.message)
    repeated = served.take_echo(digest) if served else None
    if not repeated and memory.unechoed_prompt == digest:
        repeated = ref.session.current
    memory.logs_prompts, memory.unechoed_prompt = True, None
    if repeated:
        sequencer.write(message, repeated, essential=True)
    ref = repeated or sequencer.write_message(message)
    if served:
        served.ref, served.has_prompt, served.echoes = ref, True, True
    return ref
