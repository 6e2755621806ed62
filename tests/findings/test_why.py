"""Traffic that the simulation lacks, and the commands around `why`."""

import json
from contextlib import contextmanager

import httpx2
import pytest

import sselog
from findings.provider import Clock
from findings.simulation import MARK, NOWHERE, simulate
from manual import as_after_make_demo
from support.cli import command_line, invoke
from support.servers import HELLO, anthropic_answer, sse

CLAUDE = "claude-sonnet-4-5"
RULES = "Follow the house rules in every answer. " * 500  # about 5,000 tokens


class Caller:
    """Makes unstreamed calls, and dictates what the provider answers."""

    def __init__(self, rec, clock):
        self.rec, self.clock, self._response = rec, clock, None
        self._http = httpx2.Client(transport=httpx2.MockTransport(lambda _: self._response))
        rec.tap(self._http)

    def post(self, path, body, answer, status=200, headers=None, after=1):
        self.clock.pass_(after)
        self._response = httpx2.Response(status, json=answer, headers=headers)
        self._http.post(NOWHERE + path, json=body)

    def stream(self, steps):
        """A step is an event, or seconds to wait. It reads no further than the steps go."""

        def events():
            for step in steps:
                if isinstance(step, bytes):
                    self.clock.pass_(0.02)
                    yield step
                else:
                    self.clock.pass_(step)
                    yield b": waiting\n\n"

        kind = {"content-type": "text/event-stream"}
        self._response = httpx2.Response(200, headers=kind, content=events())
        body = {"model": "a-1", "stream": True, "messages": HELLO}
        with self._http.stream("POST", f"{NOWHERE}/v1/messages", json=body) as response:
            chunks = response.iter_bytes()
            for _ in steps:
                next(chunks)

    def claude(self, *texts, system=RULES, read=0, written=5000, model=CLAUDE, ttl=None, **more):
        mark = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else MARK
        messages = [
            {"role": ("user", "assistant")[at % 2], "content": [{"type": "text", "text": text}]}
            for at, text in enumerate(texts)
        ]
        messages[-1]["content"][0] |= mark
        body = {"model": model, "system": [{"type": "text", "text": system, **mark}]}
        usage = {"input_tokens": 3, "output_tokens": 50, "cache_read_input_tokens": read}
        usage["cache_creation_input_tokens"] = written
        if ttl:
            usage["cache_creation"] = {"ephemeral_1h_input_tokens": written}
        answer = {"type": "message", "role": "assistant", "model": model, "usage": usage}
        answer |= {"content": [{"type": "text", "text": "Yes"}], "stop_reason": "end_turn"}
        self.post("/v1/messages", body | {"messages": messages}, answer, **more)

    def gpt(self, messages, *, read=0, written=0, model="gpt-4o", asks=None, after=1, **options):
        """Return the answer. The input is billed at four bytes to a token."""
        said = {"role": "assistant", "content": "Yes"}
        if asks:
            function = {"name": asks, "arguments": "{}"}
            call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
            said = {"role": "assistant", "content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": len(json.dumps(messages)) // 4, "completion_tokens": 10}
        usage["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        choice = {"index": 0, "message": said, "finish_reason": "tool_calls" if asks else "stop"}
        answer = {"object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
        body = {"model": model, "messages": messages, **options}
        self.post("/v1/chat/completions", body, answer, after=after)
        return said

    def use_a_tool(self, results, *, with_images=False):
        """The model makes the same call for each of the results, and then answers."""
        messages = [user("Get on with it")]
        for number, result in enumerate(results):
            said = self.gpt(messages, asks="look")
            call_id = said["tool_calls"][0]["id"]
            messages += [said, {"role": "tool", "tool_call_id": call_id, "content": result}]
            if with_images:
                image = {"url": f"data:image/png;base64,AAA{number}"}
                messages.append(user([{"type": "image_url", "image_url": image}]))
        self.gpt(messages)


def user(content):
    return {"role": "user", "content": content}


YES = {"role": "assistant", "content": "Yes"}


@contextmanager
def calling(log):
    with Clock().in_use() as clock, sselog.Recorder(log) as rec, rec.session("chat"):
        yield Caller(rec, clock)


def causes(log):
    return [(each.kind, each.cause) for each in sselog.why(log)]


def test_a_timestamp_is_found_across_conversations_of_one_call(log_path):
    with calling(log_path) as call:
        for minute in range(3):
            with call.rec.session(f"user-{minute}"):
                call.claude(f"Question {minute}", system=f"It is 09:0{minute} now. {RULES}")
    [finding] = sselog.why(log_path)
    assert (finding.cause, finding.count, finding.estimated) == ("system", 2, True)
    assert '"It is 09:00 now." became "It is 09:01 now."' in finding.summary
    assert finding.dollars == pytest.approx(2 * 5000 * (3.75 - 0.3) / 1e6, rel=0.01)


@pytest.mark.parametrize(
    "second",
    [
        {"system": "Answer as a pirate would, at all times. " * 500},
        {"after": 3600},
        {"model": "claude-opus-4-1"},
    ],
    ids=["other work", "much later", "another model"],
)
def test_a_conversations_first_call_is_no_miss(second, log_path):
    with calling(log_path) as call:
        call.claude("One question")
        call.claude("Another question", **second)
    assert causes(log_path) == []


def test_a_prefix_below_the_minimum_is_no_miss(log_path):
    with calling(log_path) as call:
        call.claude("One", model="claude-haiku-4-5", written=3000)
        call.claude("One", "Yes", "Two", model="claude-haiku-4-5", written=3010, after=900)
    assert causes(log_path) == []


def test_a_summary_in_place_of_the_history_is_new_input(log_path):
    with calling(log_path) as call:
        call.claude("Read this. " * 8000, written=25_000)
        call.claude("In short. " * 1000, "Yes", "Go on", read=4900, written=3000)
    assert causes(log_path) == []


@pytest.mark.parametrize(("idle", "cause"), [(1200, "unknown"), (4000, "expired")])
def test_a_cache_for_an_hour_has_its_own_life_and_price(idle, cause, log_path):
    with calling(log_path) as call:
        call.claude("One", ttl="1h")
        call.claude("One", "Yes", "Two", ttl="1h", written=5010, after=idle)
    [finding] = sselog.why(log_path)
    assert (finding.cause, finding.estimated) == (cause, False)
    assert finding.dollars == pytest.approx(5000 * (6 - 0.3) / 1e6)


@pytest.mark.parametrize(
    ("options", "idle", "cause"),
    [({}, 600, "unknown"), ({}, 2400, "expired"), ({"ttl": "12h"}, 7200, "unknown")],
)
def test_gpts_breakpoints_have_their_own_life_and_may_move(options, idle, cause, log_path):
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    asked = {"model": "gpt-5.6", "prompt_cache_options": options, "written": 5000}
    with calling(log_path) as call:
        call.gpt([user([{"type": "text", "text": RULES, **mark}])], **asked)
        call.gpt([user(RULES), YES, user("Go on")], after=idle, **asked)
    [finding] = sselog.why(log_path)
    assert (finding.kind, finding.cause) == ("cache_miss", cause)
    compared = command_line(*finding.example, "--json", "--log", log_path)
    assert json.loads(compared.stdout)["breaks_at"] is None


def test_what_follows_gpts_last_breakpoint_is_no_miss(log_path):
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    asked = {"model": "gpt-5.6", "prompt_cache_options": {"mode": "explicit"}}
    messages = [user([{"type": "text", "text": RULES, **mark}]), user("Read this. " * 1000)]
    with calling(log_path) as call:
        call.gpt(messages, written=5000, **asked)
        call.gpt([*messages, YES, user("Go on")], read=5000, **asked)
    assert causes(log_path) == []


def test_like_questions_after_the_same_examples_are_no_edited_history(log_path):
    examples = [{"role": "system", "content": RULES}, user("An example"), YES]
    with calling(log_path) as call:
        for number in range(3):
            invoice = user(f"Invoice {number}. " + "The usual terms apply. " * 500)
            call.gpt([*examples, invoice], read=4992 if number else 0)
    assert causes(log_path) == []


@pytest.mark.parametrize(
    ("results", "with_images", "is_a_loop"),
    [
        (["running"] * 4, False, True),
        (["running"] * 4 + ["done"], False, False),
        (["Here is the screen."] * 4, True, False),
    ],
    ids=["stuck", "polling", "screenshots"],
)
def test_which_repeats_are_loops(results, with_images, is_a_loop, log_path):
    with calling(log_path) as call:
        call.use_a_tool(results, with_images=with_images)
    assert causes(log_path) == [("loop", "look")] * is_a_loop


def test_a_loops_large_results_are_not_counted_again(tmp_path):
    stuck, needed = tmp_path / "stuck.jsonl", tmp_path / "needed.jsonl"
    for log, times in ((stuck, 4), (needed, 1)):
        with calling(log) as call:
            call.use_a_tool(["page " * 12_000] * times)
    [wasteful], [lean] = sselog.turns(stuck), sselog.turns(needed)
    dollars = {each.kind: each.dollars for each in sselog.why(stuck)}
    assert dollars.pop("loop") == pytest.approx(wasteful.cost - lean.cost, rel=0.01)
    assert sum(dollars.values()) == 0


def test_a_history_that_the_provider_holds_is_followed(log_path):
    def respond(number, said, tokens, output):
        body = {"model": "gpt-5", "instructions": "Be brief.", "input": [said]}
        body |= {"previous_response_id": f"resp_{number - 1}"} if number else {}
        answer = {"object": "response", "id": f"resp_{number}", "model": "gpt-5", "output": output}
        usage = {"input_tokens": tokens, "output_tokens": 10}
        call.post("/v1/responses", body, answer | {"status": "completed", "usage": usage})

    use = {"type": "function_call", "call_id": "c1", "name": "fetch", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": "page " * 12_000}
    with calling(log_path) as call:
        respond(0, {"role": "user", "content": "Fetch it"}, 20, [use])
        respond(1, result, 15_030, [])
        respond(2, {"role": "user", "content": "And?"}, 15_045, [])
        respond(3, {"role": "user", "content": "So?"}, 15_060, [])
    [finding] = sselog.why(log_path)
    assert (finding.kind, finding.cause) == ("large_result", "fetch")
    assert finding.dollars == pytest.approx(3 * 15_000 * 1.25 / 1e6, rel=0.01)


@pytest.mark.parametrize(
    ("headers", "limit", "words"),
    [
        (
            {
                "anthropic-ratelimit-unified-5h-utilization": "1.0",
                "anthropic-ratelimit-unified-5h-reset": "1790003602",
            },
            "unified-5h",
            "was reached. It was at 100%, to reset 1h00m later",
        ),
        (
            {
                "anthropic-ratelimit-requests-limit": "50",
                "anthropic-ratelimit-requests-remaining": "2",
                "anthropic-ratelimit-requests-reset": "2026-09-21T14:13:52Z",
            },
            "requests",
            "nearly reached. It was at 96% of 50, to reset 30.0s later",
        ),
        (
            {"x-codex-primary-used-percent": "93.0", "x-codex-primary-window-minutes": "300"},
            "codex-primary",
            "It was at 93%. Estimated shares of the selected sessions: heavy 75%, chat 25%.",
        ),
        ({"x-ratelimit-limit-tokens": "-1", "x-ratelimit-remaining-tokens": "-1"}, None, ""),
        ({"x-ratelimit-limit": "nan", "x-ratelimit-remaining": "0"}, None, ""),
    ],
)
def test_each_form_of_rate_limit_is_read(headers, limit, words, log_path):
    with calling(log_path) as call:
        with call.rec.session("heavy"):
            call.claude("One", system="Be long.", written=15_106)
        call.claude("Two", headers=headers)
    found = sselog.why(log_path)
    assert [each.cause for each in found] == ([limit] if limit else [])
    assert all(words in each.summary for each in found)


ANSWER = anthropic_answer(*["word "] * 20)
PINGS = [5, sse({"type": "ping"}, "ping")] * 4


@pytest.mark.parametrize(
    ("steps", "is_stopped", "seconds"),
    [
        ([*ANSWER[:10], *PINGS, *ANSWER[10:]], False, 20),
        ([40, *ANSWER], False, 40),
        ([*ANSWER[:10], 90], True, 90),
        ([90], True, 90),
        ([*ANSWER[:10], 2], True, None),
        ([*ANSWER[:1], 50, *ANSWER[1:]], False, None),
    ],
    ids=["behind pings", "at the start", "until Esc", "never begun", "a quick Esc", "thinking"],
)
def test_which_pauses_are_stalls(steps, is_stopped, seconds, log_path):
    with calling(log_path) as call:
        call.stream(steps)
        if is_stopped:
            call.rec.session("chat").emit("turn.response.aborted")
    found = [(each.kind, each.cause, round(each.seconds)) for each in sselog.why(log_path)]
    assert found == ([("stall", "provider", seconds)] if seconds else [])


def test_failures_are_grouped_by_cause_and_their_text_stays_text(log_path):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    with calling(log_path) as call:
        for number, (status, message) in enumerate(
            [(400, "prompt is too long"), (401, "\x1b[2Jbad key"), (401, "\x1b[2Jbad key")]
        ):
            with call.rec.session(f"s{number}"):
                call.post("/v1/chat/completions", body, {"error": {"message": message}}, status)
    assert [(each.cause, each.count) for each in sselog.why(log_path)] == [
        ("auth", 2), ("too_long", 1),
    ]  # fmt: skip
    printed = invoke(f"why --log {log_path} -n 1").stdout
    assert "\\x1b[2Jbad key" in printed
    assert "\x1b" not in printed
    assert printed.endswith("2 findings in 3 turns, 3 calls and 0 tool calls. -n 2 shows all.\n")


@pytest.fixture(scope="module")
def wasteful(tmp_path_factory):
    log = tmp_path_factory.mktemp("wasteful") / "log.jsonl"
    simulate(log, "anthropic", 1, "system", "unused_tools", "large_result", "slow_tool")
    return log


def test_each_finding_has_a_command_that_shows_it(wasteful):
    printed = invoke(f"why --log {wasteful}").stdout
    commands = [line.partition("$ sselog ")[2] for line in printed.splitlines() if " $ " in line]
    assert len(commands) == 4
    shown = "".join(invoke(command).stdout for command in commands)
    for evidence in ("The time is 09:0", "MCP server jira", "read_file"):
        assert evidence in shown


@pytest.mark.parametrize("sid", ["-100123", "it's  $(me)"])
def test_the_command_works_whatever_the_session_is_called(sid, log_path):
    with calling(log_path) as call, call.rec.session(sid):
        call.use_a_tool(["running"] * 4)
    [line] = [each for each in invoke(f"why --log {log_path}").stdout.split("\n") if " $ " in each]
    assert "Get on with it" in invoke(line.partition("$ sselog ")[2]).stdout


def test_the_json_has_the_published_keys(wasteful):
    lines = invoke(f"why planted --log {wasteful} --json").stdout.splitlines()
    found = list(map(json.loads, lines))
    assert found == [each.as_dict() for each in sselog.why(wasteful, "planted")]
    keys = "kind cause count dollars seconds estimated summary advice turns"
    assert list(found[0]) == keys.split()


def test_a_healthy_session_says_what_was_checked(wasteful):
    printed = invoke(f"why calm --log {wasteful}").stdout
    assert printed.startswith("nothing found in 2 turns, ")
    assert "cache misses" in printed
    assert "no hash or session" in invoke(f"why nobody --log {wasteful}", 2).stderr


def test_the_context_adds_up_to_the_bill(wasteful):
    streams = [each for turn in sselog.turns(wasteful, sid="planted") for each in turn.streams]
    context = json.loads(invoke(f"show planted --context --json --log {wasteful}").stdout)
    billed = [each.usage["input_tokens"] for each in streams]
    assert sum(part["tokens"] for part in context["parts"]) == billed[-1]
    assert [each["input_tokens"] for each in context["growth"]] == billed
    assert (context["parts"][0]["kind"], context["parts"][0]["name"]) == ("results", "read_file")
    first = json.loads(invoke(f"show {streams[0].id} --context --json --log {wasteful}").stdout)
    assert {part["kind"] for part in first["parts"]} == {"system", "tools", "prompts"}
    assert {part["server"] for part in first["parts"]} == {None, "jira"}


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--fail-if cost>0.1", 1, "for the total"),
        ("--fail-if cost>5", 0, ""),
        ("--fail-if cost>5 --fail-if 'turns >= 8' --json", 1, "turns>=8: it is 8 for the total"),
        ("--by session --fail-if turns<3 -n 1", 1, "turns<3: it is 2 for session calm"),
        ("--by tool --fail-if p95_ms>100000", 1, "for tool read_file"),
        ("--sid nobody --fail-if turns<1", 1, "turns<1: it is 0 for the total"),
        ("--sid nobody --fail-if cost>5", 0, "cost>5 was not checked"),
        ("--fail-if score<1", 0, "score<1 was not checked"),
        ("--fail-if price>5", 2, "expected one of turns, incomplete"),
        ("--fail-if cost", 2, "expected a test such as 'cost>5'"),
        ("--fail-if cost>much", 2, "expected a number"),
    ],
)
def test_fail_if(options, code, said, wasteful):
    assert said in invoke(f"turns --log {wasteful} {options}", code).stderr


def test_the_demo_has_real_findings(monkeypatch):
    as_after_make_demo(monkeypatch)
    assert causes(None) == [("failures", "truncated"), ("failures", "length")]
    assert "Calls failed because of a stream that broke off" in command_line("why").stdout
