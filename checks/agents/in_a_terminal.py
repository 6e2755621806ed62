"""What a person does with Claude Code and Codex in a terminal, and the turns that it gives."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from provider import ENDLESS, Call, Provider
from setups import KEY, Setup
from terminal import Terminal

_WORKFLOW = """export const meta = {name: "tally", description: "Tally the fruit"}
return await parallel(["apples", "pears"].map(fruit => () => agent("Weigh the " + fruit)))"""
# These commands tell when they have begun, and run until they are told to end.
_WAITS = "touch waiting; until test -e enough; do sleep 0.1; done"
_SLEEPS = "touch asleep; sleep 600"


def script_with(shell: Callable[[str], Call]) -> Callable[[str], Call | str]:
    """The model answers whichever of these words come last in a request."""
    answers: dict[str, Call | str] = {
        "Say hello": "Hello there.",
        "Wait for me": shell(_WAITS),
        "Mention bananas": "Bananas are noted.",
        "Sleep all day": shell(_SLEEPS),
        "Carry on": "Carried on.",
        "Tell a saga": ENDLESS,
        "Make it brief": "That was brief.",
        "echo shellword": "Saw the shell.",
        "what is a wombat": "A marsupial.",
        "the tests of parsing": "Nothing to object to.",
        "Use a workflow": ("Workflow", {"script": _WORKFLOW}),
        "Workflow launched": "It has begun.",
        "Weigh the ": "Two pounds.",
    }

    def answer(body: str) -> Call | str:
        asked = json.loads(body) if body.startswith('{"model"') and '"messages"' in body else None
        if "thread_title" in body[-3000:] or (asked and not asked.get("tools")):
            return '{"title": "A chat"}'
        said = json.dumps([m for m in asked["messages"] if m["role"] == "user"]) if asked else body
        if "compaction_trigger" in said or "Respond with TEXT ONLY" in said:
            return "<summary>They have talked.</summary>"
        return answers[max(answers, key=said.rfind)]

    return answer


class Person:
    """Tells the provider what each prompt is, so that it keeps an account for it."""

    def __init__(self, terminal: Terminal, provider: Provider, work: Path) -> None:
        self.terminal, self.provider, self.work = terminal, provider, work

    def asks(self, prompt: str, until: str = "", /, **expected: Any) -> None:
        self.provider.expect(prompt)
        turn = self.provider.turns[-1]
        turn |= {"instructions": [], "failed_tools": 0} | expected
        self.terminal.enter(prompt)
        self.terminal.wait_until(lambda: turn["input_tokens"], f"the call for {prompt!r}")
        self.terminal.wait_for(until)

    def waits_for_file(self, name: str) -> None:
        self.terminal.wait_until((self.work / name).exists, f"the file {name}")

    def types_during_a_tool_and_stops_another(self) -> None:
        self.asks("Wait for me", instructions=["Mention bananas"])
        self.waits_for_file("waiting")
        self.terminal.enter("Mention bananas")
        self.terminal.settle()
        (self.work / "enough").touch()
        self.terminal.wait_for("Bananas are noted.")
        self.asks("Sleep all day", outcome="aborted")
        self.waits_for_file("asleep")
        self.terminal.press("Escape")
        self.terminal.wait_for("nterrupted")
        self.asks("Carry on", "Carried on.")


def with_claude(person: Person) -> None:
    terminal = person.terminal
    terminal.wait_for("keep manual mode")
    terminal.press("Escape")
    person.types_during_a_tool_and_stops_another()
    person.asks("!echo shellword", "Saw the shell.")
    person.asks("/btw what is a wombat", "A marsupial.", text="A marsupial.")
    terminal.press("Escape")
    person.asks("/review the tests of parsing", "finished")
    person.asks("/compact", "Compacted")
    person.asks("Use a workflow", "Dynamic workflow")
    terminal.settle()


def with_codex(person: Person) -> None:
    terminal = person.terminal
    terminal.wait_for("Ask Codex")
    person.asks("Say hello", "Hello there.")
    person.types_during_a_tool_and_stops_another()
    person.asks("Tell a saga", "Once upon a time", instructions=["Make it brief"])
    terminal.enter("Make it brief")
    terminal.wait_for("That was brief.")
    # The scripted model cannot compact, but Codex only finds that out from the answer.
    person.asks("/compact", "compact task")
    person.asks("/review the tests of parsing", "Nothing to object to.")
    person.asks("/btw what is a wombat", "A marsupial.", prompt="what is a wombat")
    terminal.settle()


def prepared(name: str, setup: Setup, work: Path) -> Setup:
    """Return the set-up with the answers to what an agent asks at its first start."""
    if name == "codex":
        trust = f'[projects."{work}"]\ntrust_level = "trusted"'
        files = {".codex/config.toml": f"{setup.files['.codex/config.toml']}\n{trust}"}
        script = script_with(lambda line: ("exec_command", {"cmd": line, "yield_time_ms": 30000}))
        return setup._replace(files=setup.files | files, script=script)
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEY[-20:]]},
        "projects": {str(work): {"hasTrustDialogAccepted": True}},
    }
    settings = json.loads(setup.files[".claude/settings.json"])
    settings["permissions"] = {"defaultMode": "default", "allow": ["Bash", "Workflow"]}
    files = {".claude.json": json.dumps(state), ".claude/settings.json": json.dumps(settings)}
    return setup._replace(files=files, script=script_with(lambda line: ("Bash", {"command": line})))


SESSIONS = {"claude": with_claude, "codex": with_codex}
