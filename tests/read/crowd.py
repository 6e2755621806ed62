"""A seeded recording of eight agents at work at once, in three providers' dialects."""

import random
import runpy
import tempfile
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

from read.agent import recording, retimed
from read.logs import START, encode
from sselog import format as fmt
from support import ROOT, records

# The benchmarks' words, and their providers' events.
SAMPLE = runpy.run_path(str(ROOT / "benchmarks" / "sample_log.py"))


@cache
def crowd(size, seed, logged):
    """The first records. With `logged`, the answers are log calls and not tapped streams."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, recording(Path(folder, "log.jsonl")) as agent:
        workers = [work(agent, number, chance, logged) for number in range(8)]
        for _ in range(size):
            next(chance.choice(workers))
        found = records(agent.log)[:size]
    assert len(found) == size
    return retimed(found, START, Counter())


def work(agent, number, chance, logged):
    """Yields after each record."""

    def words(least, most):
        return [f"{chance.choice(SAMPLE['WORDS'])} " for _ in range(chance.randint(least, most))]

    for sid in (f"chat-{number}-{each:03}" for each in count()):
        chat, model = agent.session(sid), chance.choice(SAMPLE["MODELS"])
        for _ in range(chance.randint(1, 12)):
            message = {"role": "user", "content": "".join(words(4, 30))}
            yield chat.prompt(message["content"])
            if logged:
                for word in words(50, 400):
                    yield chat.log("turn.agent_message.delta", delta=word)
                yield chat.log(fmt.TURN_COMPLETED)
                continue
            if chance.random() < 0.25:
                call = f"call_{chance.getrandbits(32)}"
                yield from answer(chat, model, message, words(5, 40), call)
                yield chat.log("turn.exec.end", call_id=call, stdout="3 passed\n")
                message = {"role": "tool", "tool_call_id": call, "content": "3 passed\n"}
            yield from answer(chat, model, message, words(50, 400), None)


def answer(chat, model, message, words, call):
    dialect, _, speak = SAMPLE["_DIALECTS"][model]
    yield (stream := chat.start(messages=[message], model=model))
    for name, said in speak(model, words, call, 1000):
        named = "" if dialect == "openai-chat" else f"event: {name}\n"
        yield stream.say(f"{named}data: {said if type(said) is str else encode(said)}\n\n".encode())
    yield stream.end()
