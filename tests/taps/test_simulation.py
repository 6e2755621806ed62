"""150 conversations at once, with equal prompts, retries, forks and sub-agents, and no sessions."""

import asyncio
import copy
import random
from collections import defaultdict
from itertools import count

import httpx2
import pytest

import sselog
from support import payload, records
from support.chats import FORMS, client_of, send
from support.logs import assert_in_order

PROMPTS = ("yes", "Go on", "Fix the failing tests")


class Person:
    """Its scripts yield a request's arguments, or a list of scripts that run side by side."""

    def __init__(self, number, *, says_who):
        self.dice, self.name, self.numbers = random.Random(number), number, count()
        self.form = self.dice.choice(FORMS)
        self.who = {"user": f"u{number}"} if says_who else {}

    def talk(self, chat=None, forked_with=None):
        chat = chat or self.form(**self.who)
        for _ in range(1 if forked_with else self.dice.randint(1, 2)):
            turn = f"{self.name}.{next(self.numbers)}"
            yield from self.work(chat.say(forked_with or self.dice.choice(PROMPTS)), turn, "")
            if not forked_with and self.dice.random() < 0.2:
                yield [
                    self.talk(copy.deepcopy(chat), text) for text in self.dice.sample(PROMPTS, 2)
                ]
                return

    def work(self, chat, turn, agent):
        for _ in range(self.dice.randint(0, 2 - agent.count("/"))):
            paths = [f"{agent}/{next(self.numbers)}" for _ in range(self.dice.randint(1, 2))]
            tasks = [f"Look into {turn}{path}" for path in paths]
            yield from self.call(chat.ask(*tasks), f"{turn} {agent}")
            if self.dice.random() < 0.3:
                helpers = [self.form("gpt-4o-mini", **self.who).say(task) for task in tasks]
                yield [self.work(*each) for each in zip(helpers, [turn] * 2, paths, strict=False)]
            chat.give_results()
        yield from self.call(chat.ask(), f"{turn} {agent}")

    def call(self, asked, label):
        path, body, reply = asked
        while self.dice.random() < 0.1:
            yield path, body, reply, label, 500
            body = dict(reversed(body.items()))  # the same JSON, in other bytes
        yield path, body, reply, label


def in_one_thread(people, dice):
    def flattened(script):
        for step in script:
            yield from mixed(step) if isinstance(step, list) else [step]

    def mixed(scripts):
        running = [flattened(script) for script in scripts]
        while running:
            at = dice.randrange(len(running))
            if step := next(running[at], None):
                yield step
            else:
                running.pop(at)

    with client_of(httpx2.Client) as client:
        for step in mixed(person.talk() for person in people):
            send(client, *step)


def in_tasks(people, dice):
    async def run(script):
        for step in script:
            for _ in range(dice.randrange(3)):
                await asyncio.sleep(0)
            await (all_of(step) if isinstance(step, list) else send(client, *step))

    async def all_of(scripts):
        await asyncio.gather(*map(run, scripts))

    client = client_of(httpx2.AsyncClient)
    asyncio.run(all_of(person.talk() for person in people))


# In one thread, nothing but a `user` could tell a retry from someone else's equal request.
@pytest.mark.parametrize(("run", "says_who"), [(in_one_thread, True), (in_tasks, False)])
def test_every_call_is_in_its_turn_and_with_its_agent(log_path, run, says_who):
    with sselog.Recorder(log_path) as rec, rec.tap():
        run([Person(number, says_who=says_who) for number in range(150)], random.Random(1))
    found = records(log_path)
    assert_in_order(found)
    turns, agents, parents = defaultdict(set), defaultdict(set), {}
    for start in (record for record in found if record["event"] == "sselog.stream_start"):
        facts = payload(start)
        turn, _, path = facts["headers"]["x-request-id"].partition(" ")
        turns[turn].add(start["flow_id"])
        assert facts["purpose"] == ("sub-agent" if path else "main")
        if path:
            agents[turn, path].add(facts["agent"]["id"])
            parents[turn, path] = facts["agent"]["parent"]
    for groups, least in ((turns, 240), (agents, 60)):
        assert [key for key, ids in groups.items() if len(ids) > 1] == []
        assert len(set().union(*groups.values())) == len(groups) > least
    for (turn, path), parent in parents.items():
        assert {parent} == agents.get((turn, path.rpartition("/")[0]), {None})
    rows = sselog.turns(log_path)
    assert len(rows) == len(turns)
    assert {(row.prompt in PROMPTS, row.outcome) for row in rows} == {(True, "complete")}
