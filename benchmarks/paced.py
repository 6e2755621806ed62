"""What recording costs at a model's pace, beside the structlog peer.

CPU rows     Every 20 ms each session gets one event: a chunk of a stream, or a log call. A turn is
             a prompt and 200 events. The cost is the CPU of all threads, or of the caller's alone,
             less that of the same loop unrecorded.
lag          How late an event loop's timer fires, with 1,000 streams of 20 events a second.
visibility   The time from a record's `t` until another process has read it.

Figures are the median and range of the rounds. A ratio is taken within each round. 300 sessions
mix the five dialects at once; a single session has the next dialect in each round.
"""

import asyncio
import gc
import itertools
import multiprocessing
import random
import re
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path

import peers
import streams
import trials
from peers import PEER, QUEUED_PEER, UNMASKED, UNRECORDED
from trials import percentile, print_heading, print_row, spread

LOG = "log.jsonl"
GAP = 0.02
CROWD, CROWD_GAP = 1000, 0.05  # any faster, and the event loop is full without recording
WARM_UP_TICKS = 25
DISTINCT_ANSWERS = 50
SHORTEST_ANSWER = 10

CPU_ROWS = {
    "one-stream": ("streaming", 1),
    "300-streams": ("streaming", 300),
    "one-logger": ("logging", 1),
    "300-loggers": ("logging", 300),
}


def answers_of(session, round_number):
    """The first is shorter, by session, so that turns start and end all the time."""
    number = session + round_number
    length = SHORTEST_ANSWER + session * 37 % (streams.ANSWER_EVENTS - SHORTEST_ANSWER)
    first = streams.answer(number % len(streams.DIALECTS), length)
    later = [streams.answer((number + at) % DISTINCT_ANSWERS) for at in range(DISTINCT_ANSWERS)]
    return itertools.chain([first], itertools.cycle(later))


def streaming(logger, sid, answers, sent):
    for answer in answers:
        logger.info("turn.user_message", message=streams.PROMPT, sid=sid)
        sent["prompts"] += 1
        yield from logger.stream(sid, answer)


def logging(logger, sid, answers, sent):
    info, words = logger.info, streams.words(streams.ANSWER_EVENTS, random.Random(sid))
    for answer in answers:
        info("turn.user_message", message=streams.PROMPT, sid=sid)
        sent["prompts"] += 1
        for index, word in enumerate(words[: len(answer) - 2]):
            yield info("turn.agent_message.delta", delta=word, index=index, sid=sid)
        yield info("turn.token_count", input_tokens=912, output_tokens=len(answer), sid=sid)
        yield info("turn.response.completed", sid=sid)


def advance(sessions, ticks):
    due = time.monotonic()
    for _ in range(ticks):
        for session in sessions:
            next(session)
        now = time.monotonic()
        due = max(due + GAP, now)  # after a stall, catching up would make a tight loop
        time.sleep(due - now)


def cpu_trial(contender, work, count, seconds, round_number):
    """Microseconds an event."""
    ticks, sent = round(seconds / GAP), Counter()
    session_of = {"streaming": streaming, "logging": logging}[work]
    with peers.opened(contender, LOG) as logger:
        sessions = [
            session_of(logger, f"chat-{number}", answers_of(number, round_number), sent)
            for number in range(count)
        ]
        gc.collect()
        advance(sessions, WARM_UP_TICKS)
        logger.flush()
        process, thread = time.process_time(), time.thread_time()
        advance(sessions, ticks)
        thread = time.thread_time() - thread
        logger.flush()
        process = time.process_time() - process
    peers.check_nothing_lost(contender, LOG, (WARM_UP_TICKS + ticks) * count + sent["prompts"])
    return {"all": process / ticks / count * 1e6, "caller": thread / ticks / count * 1e6}


async def serve_streams(logger, count, gap, seconds, round_number, sent):
    """Gives the loop's lags in milliseconds, once all streams have had a second to start."""

    async def arriving(answer):
        for chunk in answer:
            await asyncio.sleep(gap)
            if time.monotonic() > until:
                return
            yield chunk

    async def session(number, answers):
        await asyncio.sleep(number / count)
        while time.monotonic() < until:
            logger.info("turn.user_message", message=streams.PROMPT, sid=f"chat-{number}")
            sent["events"] += 1
            async for _ in logger.astream(f"chat-{number}", arriving(next(answers))):
                sent["events"] += 1

    sessions = [session(number, answers_of(number, round_number)) for number in range(count)]
    gc.collect()
    until, lags = time.monotonic() + 1 + seconds, []
    work = asyncio.gather(*sessions)
    await asyncio.sleep(1)
    while (began := time.monotonic()) < until:
        await asyncio.sleep(0.005)
        lags.append((time.monotonic() - began - 0.005) * 1000)
    await work
    return lags


def lag_trial(contender, count, gap, seconds, round_number):
    sent = Counter()
    with peers.opened(contender, LOG) as logger:
        lags = asyncio.run(serve_streams(logger, count, gap, seconds, round_number, sent))
    peers.check_nothing_lost(contender, LOG, sent["events"])
    return summary(lags)


def watch():
    """Milliseconds until each of the agent's records could be read, as `tail -f` would."""
    sightings, unfinished, over = [], b"", False
    with open(LOG, "rb") as file:
        while not over:
            over = Path("over").exists()
            sightings.append((file.read(), time.time()))
            time.sleep(0.001)
    # Parsed only now, so that the watcher takes little CPU from what it watches.
    delays = []
    for content, seen in sightings:
        lines, _, unfinished = (unfinished + content).rpartition(b"\n")
        for t in re.findall(rb'^{"event":"(?!sselog\.)[^"]*","t":"([^"]*)"', lines, re.MULTILINE):
            delays.append((seen - datetime.fromisoformat(t.decode()).timestamp()) * 1000)
    return summary(delays)


def tight_trial(contender, seconds, round_number):
    """Log calls from a loop that never waits."""
    with peers.opened(contender, LOG) as logger:
        until, words = time.monotonic() + seconds / 2, streams.endless_words()
        while time.monotonic() < until:
            logger.info("turn.agent_message.delta", delta=next(words), sid="chat-0")


def visibility_trial(contender, count, gap, *rest):
    Path(LOG).touch()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        watching = pool.submit(watch)
        try:
            if gap:
                lag_trial(contender, count, gap, *rest)
            else:
                tight_trial(contender, *rest)
        finally:
            Path("over").touch()
        return watching.result()


def summary(values):
    return {"p50": percentile(values, 0.5), "p99": percentile(values, 0.99), "max": max(values)}


def compare(asked, others, trial, *arguments):
    checkouts = dict.fromkeys(others, trials.THIS_CHECKOUT) | trials.checkouts(asked.baseline)

    def measure(name, number):
        return trials.run(trial, name, *arguments, asked.seconds, number, checkout=checkouts[name])

    return trials.alternate(checkouts, asked.rounds, measure)


def print_cpu(asked, row):
    results = compare(asked, [UNRECORDED, PEER, QUEUED_PEER, UNMASKED], cpu_trial, *CPU_ROWS[row])
    idle = results.pop(UNRECORDED)

    def added(name, threads):
        pairs = zip(results[name], idle, strict=True)
        return [recorded[threads] - unrecorded[threads] for recorded, unrecorded in pairs]

    print_heading(row, "µs an event", "times the peer", "the caller's own share")
    for name in results:
        print_row(
            f"  {name}",
            spread(added(name, "all"), ".1f"),
            spread(trials.ratios(added(name, "all"), added(PEER, "all"))),
            spread(trials.ratios(added(name, "caller"), added(PEER, "all"))),
        )


def print_milliseconds(title, results):
    print_heading(title, "p50, ms", "p99, ms", "worst, ms")
    for name, rounds in results.items():
        cells = (spread((each[key] for each in rounds), ".1f") for key in ("p50", "p99", "max"))
        print_row(f"  {name}", *cells)


def main():
    parser = trials.parser_for(__doc__, [*CPU_ROWS, "lag", "visibility"], rounds=5)
    parser.add_argument("--seconds", type=float, default=streams.ANSWER_EVENTS * GAP)
    asked = parser.parse_args()
    for row in asked.rows:
        if row == "lag":
            results = compare(asked, [UNRECORDED, PEER], lag_trial, CROWD, CROWD_GAP)
            print_milliseconds(f"loop lag, {CROWD:,} streams", results)
        elif row == "visibility":
            for count, gap in ((1, GAP), (CROWD, CROWD_GAP), (1, 0)):
                results = compare(asked, [], visibility_trial, count, gap)
                print_milliseconds(
                    f"visibility, {count:,} at once" if gap else "a tight loop", results
                )
        else:
            print_cpu(asked, row)


if __name__ == "__main__":
    main()
