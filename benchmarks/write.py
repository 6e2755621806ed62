"""A loop that never waits: events a second to the last byte written, and peak memory.

No model is this fast. It shows that nothing is dropped, and what privacy and durability cost.
Figures are the median and range of the rounds.
"""

import time

import peers
import streams
import trials
from peers import PEER
from trials import print_heading, print_row, spread

LOG = "log.jsonl"
MANY, FEW = 200_000, 10_000
MODES = {
    "": (MANY, {}),
    "redact=True": (FEW, {"redact": True}),
    'content="none"': (FEW, {"content": "none"}),
    'durability="write"': (FEW, {"durability": "write"}),
    'durability="fsync"': (FEW // 10, {"durability": "fsync"}),
}


def log_calls(logger, answers):
    words = streams.endless_words()
    for answer in answers:
        logger.info("turn.user_message", message=streams.PROMPT, sid="chat-42")
        for index in range(len(answer)):
            logger.info("turn.agent_message.delta", delta=next(words), index=index, sid="chat-42")


def stream_chunks(logger, answers):
    for answer in answers:
        logger.info("turn.user_message", message=streams.PROMPT, sid="chat-42")
        for _ in logger.stream("chat-42", answer):
            pass


WORK = {"log.info": log_calls, "streams": stream_chunks}


def answers_with(events):
    turns = range(events // streams.ANSWER_EVENTS)
    return [streams.answer(number % len(streams.DIALECTS)) for number in turns]


def events_in(answers):
    """With their prompts."""
    return sum(len(answer) + 1 for answer in answers)


def trial(contender, work, mode):
    events, settings = MODES[mode]
    answers = answers_with(events)
    with peers.opened(contender, LOG, **settings) as logger:
        began = time.perf_counter()
        WORK[work](logger, answers)
    seconds = time.perf_counter() - began
    peers.check_nothing_lost(contender, LOG, events_in(answers))
    return events_in(answers) / seconds, trials.peak_megabytes()


def print_table(work, rounds, checkouts):
    def measure(contender, _):
        name, mode = contender
        return trials.run(
            trial, name, work, mode, checkout=checkouts.get(name, checkouts["sselog"])
        )

    contenders = [(PEER, ""), *((name, mode) for mode in MODES for name in checkouts)]
    results = trials.alternate(contenders, rounds, measure)
    peer_rates = [rate for rate, _ in results[PEER, ""]]
    print_heading(work, "events a second", "times the peer's rate", "peak MB")
    for (name, mode), measured in results.items():
        rates, peaks = zip(*measured, strict=True)
        times = spread(trials.ratios(rates, peer_rates))
        print_row(f"  {name} {mode}", spread(rates, ",.0f"), times, spread(peaks, ".0f"))


if __name__ == "__main__":
    asked = trials.parser_for(__doc__, WORK, rounds=5).parse_args()
    for work in asked.rows:
        print_table(work, asked.rounds, trials.checkouts(asked.baseline))
