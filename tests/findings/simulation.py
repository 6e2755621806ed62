"""A seeded agent on the real SDKs, with faults planted in one of its two sessions."""

import copy
import json
import random
import string
from typing import NamedTuple

import anthropic
import httpx2
import openai

import sselog
from findings.provider import Answer, Clock, Provider

NOWHERE = "http://127.0.0.1:9"  # The transport answers, so nothing connects.
TOOLS = ("read_file", "search", "run_tests")
MODELS = {"anthropic": ("claude-sonnet-4-5", "claude-sonnet-4-0"), "openai": ("gpt-5", "gpt-5.1")}
MARK = {"cache_control": {"type": "ephemeral"}}
TURNS = 6


class Run(NamedTuple):
    """The provider's own account."""

    dollars: float
    seconds: float


def simulate(log, api, seed, *faults, **settings):
    with Clock().in_use() as clock, sselog.Recorder(log, **settings) as rec:
        provider, began = Provider(clock), clock.now
        with httpx2.Client(transport=provider.transport) as http:
            rec.tap(http)
            calm = AGENTS[api](provider, http, f"{seed} calm", ())
            planted = AGENTS[api](provider, http, f"{seed} planted", faults)
            for sid, agent, turns in (("calm", calm, 2), ("planted", planted, TURNS)):
                with rec.session(sid):
                    for turn in range(turns):
                        agent.take_turn(turn)
        return Run(provider.dollars, clock.now - began)


def prose(rng, words):
    letters = string.ascii_lowercase
    return " ".join("".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(words))


class Agent:
    """What is drawn from the seed is the same with and without the fault."""

    def __init__(self, provider, http, seed, faults):
        self.provider, self.clock, self.seed, self.faults = provider, provider.clock, seed, faults
        self.client, self.model, self.history = self.connect(http), MODELS[self.api][0], []
        rng = random.Random(seed)
        self.instructions, self.time = prose(rng, rng.randint(1200, 2500)), "09:00"
        self.tools = {name: prose(rng, rng.randint(60, 200)) for name in TOOLS}
        self.bad_turn = rng.randint(1, TURNS - 2)
        if "unused_tools" in faults:
            self.tools |= {f"mcp__jira__action_{n}": prose(rng, 150) for n in range(10)}

    def take_turn(self, turn):
        rng = random.Random(f"{self.seed} {turn}")
        faults = self.faults if turn == self.bad_turn else ()
        self.clock.pass_(rng.uniform(5, 200) + 1500 * ("expired" in faults))
        self._before_the_turn(turn, faults)
        self.history.append(self.said("user", f"Task {turn}, draft 0: {prose(rng, 30)}"))
        for step, tool in enumerate([*TOOLS, *rng.choices(TOOLS, k=rng.randint(0, 1))]):
            # Tests are run again and again with one result, but after new work. That is no loop.
            is_test = tool == "run_tests" and step < len(TOOLS)
            arguments = {"path": "tests" if is_test else prose(rng, 2)}
            result = "41 passed" if is_test else prose(rng, rng.randint(20, 500))
            seconds = rng.uniform(0.1, 15)
            if step == 0 and "large_result" in faults:
                result += prose(random.Random(self.seed), 12_000)
            if step == 0 and "slow_tool" in faults:
                seconds += 200
            if tool == "search" and "tool_errors" in self.faults:
                result = "Error: the index is not built"
            for again in range(4 if step == 1 and "loop" in faults else 1):
                self.use_tool((f"call_{turn}_{step}_{again}", tool, arguments), result, seconds)
        self._conclude(prose(rng, 40), faults)

    def _before_the_turn(self, turn, faults):
        if "system" in self.faults:
            self.time = f"09:{turn:02}"
        if "tools" in faults:
            self.tools = dict(reversed(self.tools.items()))
        if "messages" in faults:
            self.history[0] = json.loads(json.dumps(self.history[0]).replace("draft 0", "draft 1"))
        if "model" in faults:
            self.model = MODELS[self.api][1]
        if "unknown" in faults:
            self.provider.cache.clear()
        if "retries" in faults:
            self.provider.refusals = [(429, 20), (429, 10)]
        used = 97 if "quota" in faults else 10 * turn
        self.provider.headers = self.limit_headers(100_000, 1000 * (100 - used))

    def use_tool(self, call, result, seconds):
        self.ask(Answer(call=call))
        self.clock.pass_(seconds)
        self.history += self.tool_messages(call, result)

    def _conclude(self, text, faults):
        if "failures" in faults:  # The agent gives up, and asks in other words.
            self.provider.refusals = [(400, 0)]
            self.history.append(self.said("user", "Now sum it up."))
            try:
                self.ask(Answer(text))
            except (anthropic.BadRequestError, openai.BadRequestError):
                self.history.pop()
        if "broken_stream" in faults:
            self.ask(Answer(text, breaks_off=True))
        answer = Answer(text, stalls_for=45 * ("provider_stall" in faults))
        self.ask(answer, is_busy_for=45 * ("program_stall" in faults))
        self.history.append(self.said("assistant", text))

    def ask(self, answer, is_busy_for=0):
        self.provider.answer = answer
        system = f"The time is {self.time}. {self.instructions}"
        for number, _ in enumerate(self.send(system)):
            self.clock.pass_(is_busy_for * (number == 12))


class AnthropicAgent(Agent):
    api = "anthropic"

    def connect(self, http):
        return anthropic.Anthropic(base_url=NOWHERE, api_key="none", http_client=http)

    def send(self, system):
        mark = {} if "not_requested" in self.faults else MARK
        messages = [*self.history[:-1], copy.deepcopy(self.history[-1])]
        messages[-1]["content"][-1] |= mark
        body = {
            "tools": [
                {"name": name, "description": text, "input_schema": {"type": "object"}}
                for name, text in self.tools.items()
            ],
            "system": [{"type": "text", "text": system, **mark}],
            "messages": messages,
        }
        # As `extra_body`, the SDK does not walk through the whole history.
        return self.client.messages.create(
            model=self.model, max_tokens=999, messages=[], stream=True, extra_body=body
        )

    def said(self, role, text):
        return {"role": role, "content": [{"type": "text", "text": text}]}

    def tool_messages(self, call, result):
        use = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
        answer = {"type": "tool_result", "tool_use_id": call[0], "content": result}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]

    def limit_headers(self, limit, remaining):
        name = "anthropic-ratelimit-tokens"
        return {f"{name}-limit": str(limit), f"{name}-remaining": str(remaining)}


class OpenAIAgent(Agent):
    api = "openai"

    def connect(self, http):
        return openai.OpenAI(base_url=f"{NOWHERE}/v1", api_key="none", http_client=http)

    def send(self, system):
        body = {
            "tools": [
                {"type": "function", "function": {"name": name, "description": text}}
                for name, text in self.tools.items()
            ],
            "messages": [self.said("system", system), *self.history],
        }
        return self.client.chat.completions.create(
            model=self.model, messages=[], stream=True, extra_body=body
        )

    def said(self, role, text):
        return {"role": role, "content": text}

    def tool_messages(self, call, result):
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        use = {"id": call[0], "type": "function", "function": function}
        answer = {"role": "tool", "tool_call_id": call[0], "content": result}
        return [{"role": "assistant", "tool_calls": [use]}, answer]

    def limit_headers(self, limit, remaining):
        return {
            "x-ratelimit-limit-tokens": str(limit),
            "x-ratelimit-remaining-tokens": str(remaining),
            "x-ratelimit-reset-tokens": "1m30s",
        }


AGENTS = {agent.api: agent for agent in (AnthropicAgent, OpenAIAgent)}

# For each fault: the finding, and which of its figures a run without the fault can check.
FAULTS = {
    "system": ("cache_miss", "system", "dollars"),
    "tools": ("cache_miss", "tools", "dollars"),
    "messages": ("cache_miss", "messages", "dollars"),
    "model": ("cache_miss", "model", "dollars"),
    "expired": ("cache_miss", "expired", "dollars"),
    "not_requested": ("cache_miss", "not_requested", "dollars"),
    "unknown": ("cache_miss", "unknown", "dollars"),
    "unused_tools": ("unused_tools", "mcp__jira", "dollars"),
    "large_result": ("large_result", "read_file", "dollars"),
    "loop": ("loop", "search", "dollars"),
    "provider_stall": ("stall", "provider", "seconds"),
    "program_stall": ("stall", "program", "seconds"),
    "retries": ("retries", "rate_limit", "seconds"),
    "broken_stream": ("retries", "truncated", None),
    "slow_tool": ("slow_tool", "read_file", None),
    "tool_errors": ("tool_errors", "search", None),
    "failures": ("failures", "bad_request", "seconds"),
    "quota": ("quota", "tokens", None),
}
# OpenAI caches without being asked.
CASES = [(api, fault) for api in AGENTS for fault in FAULTS]
CASES.remove(("openai", "not_requested"))
