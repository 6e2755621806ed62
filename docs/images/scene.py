"""Records a made-up team's agents for the manual's picture: ten days, and two running turns."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from read.agent import Agent, Chat, finished, recording
from read.logs import chunk, write

PROMPTS = (
    "Why does the build fail on main?",
    "Add a retry to the payment webhook",
    "Summarise yesterday's support tickets",
    "Rename the config loader and fix its imports",
    "Which orders were refunded twice?",
    "Write a migration for the new invoices table",
    "Explain the flaky checkout test",
    "Draft the release notes for 2.4",
)
MODELS = ("claude-sonnet-4-5", "gpt-5", "gpt-5", "gpt-4o")
ANSWER = """The build failed because **`parser.h` was renamed**. I made two changes:

1. `src/main.c` now includes `syntax.h`.
2. The `Makefile` lists the new header, so that it rebuilds when that changes.

```sh
make && make test
```

| Suite | Result |
| --- | --- |
| unit | 214 passed |
"""
EDIT = {
    "file_path": "src/main.c",
    "old_string": '#include <stdio.h>\n#include "parser.h"',
    "new_string": '#include <stdio.h>\n#include "syntax.h"',
}
RULES = "Keep each change small, and run the tests before you answer. " * 200


def take_a_turn(agent: Agent, chat: Chat, chance: random.Random, model: str, clock: int) -> None:
    prompt = chance.choice(PROMPTS)
    chat.prompt(prompt)
    history = [
        {"role": "system", "content": f"The time is 09:{clock:02}. {RULES}"},
        {"role": "user", "content": prompt},
    ]
    output = "\n".join(f"cc -c src/part_{number}.c" for number in range(30))
    tools = [("shell", {"command": "make"}, output), ("edit", EDIT, "ok")]
    for number, (name, arguments, result) in enumerate(tools):
        call = chunk(
            call=(call_id := f"call_{chance.getrandbits(32)}", name, json.dumps(arguments))
        )
        answer(agent, chat, chance, call, history, model, cached=3000 * number)
        history.append({"role": "assistant", **call["choices"][0]["delta"]})
        history.append({"role": "tool", "tool_call_id": call_id, "content": result})
    if chance.random() < 0.1:
        chat.answer(messages=history, model=model, status=529, retries=0)
    answer(agent, chat, chance, chunk(ANSWER), history, model, cached=3000)


def answer(agent, chat, chance, said, history, model, *, cached) -> None:
    stream = chat.start(messages=history, model=model)
    agent.pause(round(chance.lognormvariate(6, 0.5)))
    last = finished(said, (3100 + 80 * len(history), chance.randint(40, 900))) | {"model": model}
    last["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    stream.say(last)
    stream.end()


def write_the_past(log: Path) -> None:
    chance = random.Random(3)
    with recording(log.with_name("draft")) as agent:
        for number in range(20):
            user = chance.choice(["ana", "ben", "chloe"])
            chat = agent.session(f"{user}-{400 + number}", tags={"user": user})
            model = chance.choice(MODELS)
            for clock in range(chance.randint(1, 3)):
                take_a_turn(agent, chat, chance, model, clock)
                agent.pause(70_000)
            agent.pause(12 * 3_600_000)
        write(log, agent.timed(datetime.now(UTC) - timedelta(days=10)))
        agent.log.unlink()


@contextmanager
def turns_under_way(log: Path) -> Iterator[None]:
    with recording(log) as agent:
        ana, ben = (agent.session(f"{user}-420", tags={"user": user}) for user in ("ana", "ben"))
        ana.prompt("Plan the move to Postgres 17")
        streams = []
        for name, words in {
            "schema": "Three tables still use the old money type, and each of them needs",
            "queries": "The nightly report relies on a planner setting that was",
        }.items():
            with agent.recorder.agent(name):
                streams.append(ana.start(f"Check the {name}", model="gpt-5"))
                time.sleep(0.4)
                streams[-1].say(words[:20])
                time.sleep(0.03)
                streams[-1].say(words[20:])
        ben.prompt(prompt := "Run the whole test suite")
        run = chunk(call=("call_1", "shell", '{"command":"make test"}'))
        stream = ben.start(prompt)
        for seconds, said in ((0.6, "I will run it now."), (0.05, finished(run, (3260, 84)))):
            time.sleep(seconds)
            stream.say(said)
        stream.end()
        agent.recorder.flush()
        yield
        for stream in streams:
            stream.end()
