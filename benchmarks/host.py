"""What else recording costs the host program: memory, sharing a file, a call's time, start-up."""

import multiprocessing
import os
import subprocess
import sys
import time
from itertools import islice

import peers
import streams
import trials
import write
from peers import PEER
from trials import percentile, print_row, spread

import sselog

LOG = "log.jsonl"


def memory(contender):
    """Peak megabytes of a process whose sessions are never ended."""
    peaks = {}
    with sselog.Recorder(os.devnull) as rec:
        for number in range(1, 1_000_001):
            rec.session(f"chat-{number}").user_message("Rename foo to bar")
            if number in (100_000, 500_000, 1_000_000):
                peaks[f"{number:,} sessions"] = trials.peak_megabytes()
    assert rec.stats().dropped == 0
    return peaks


def _write_shared(contender, answers):
    with peers.opened(contender, LOG) as logger:
        write.log_calls(logger, answers)


def processes(contender):
    """Thousands of events a second from four processes into one file. The peer takes no lock."""
    answers, context = write.answers_with(100_000), multiprocessing.get_context("fork")
    workers = [context.Process(target=_write_shared, args=(contender, answers)) for _ in range(4)]
    began = time.perf_counter()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    seconds, events = time.perf_counter() - began, len(workers) * write.events_in(answers)
    peers.check_nothing_lost(contender, LOG, events)
    return {"log.info": events / seconds / 1000}


def latency(contender):
    """Microseconds in one `log.info`, with a millisecond's pause after every hundred."""
    took = []
    with peers.opened(contender, LOG) as logger:
        for index, word in enumerate(islice(streams.endless_words(), 100_000)):
            began = time.perf_counter_ns()
            logger.info("turn.agent_message.delta", delta=word, index=index, sid="chat-42")
            took.append((time.perf_counter_ns() - began) / 1000)
            if index % 100 == 0:
                time.sleep(0.001)
    peers.check_nothing_lost(contender, LOG, len(took))
    return {"p50": percentile(took, 0.5), "p99.9": percentile(took, 0.999)}


def imports(contender):
    """Milliseconds for a whole process, the best of three."""

    def timed(source):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", source], check=True)
        return (time.perf_counter() - began) * 1000

    sources = {
        "empty": "pass",
        "import sselog": "import sselog",
        "import structlog": "import structlog",
        "sselog.install()": f"import sselog; sselog.install({LOG!r})",
    }
    return {label: min(timed(source) for _ in range(3)) for label, source in sources.items()}


TRIALS = {trial.__name__: trial for trial in (memory, processes, latency, imports)}


def print_table(trial, rounds, checkouts):
    if trial in (processes, latency):
        checkouts = {PEER: trials.THIS_CHECKOUT} | checkouts
    results = trials.alternate(
        checkouts, rounds, lambda name, _: trials.run(trial, name, checkout=checkouts[name])
    )
    columns = results["sselog"][0]
    print(f"\n{trial.__doc__}")
    print_row("", *columns)
    for name, measured in results.items():
        print_row(
            f"  {name}", *(spread((each[key] for each in measured), ".1f") for key in columns)
        )


if __name__ == "__main__":
    asked = trials.parser_for(__doc__, TRIALS, rounds=3).parse_args()
    for row in asked.rows:
        # Memory does not drift with the machine's speed, and takes long.
        rounds = 1 if row == "memory" else asked.rounds
        print_table(TRIALS[row], rounds, trials.checkouts(asked.baseline))
