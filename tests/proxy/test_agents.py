"""Requests in the shapes that the four agents send, through the proxy, to `sselog.turns`.

`make agents` runs the real ones through the same story.
"""

import json
import os
import runpy
import time
import urllib.error
import urllib.request
from functools import partial
from types import SimpleNamespace

import httpx2
import pytest

import sselog
from sselog.proxy.agents import open_exchange
from sselog.proxy.listener import listen
from sselog.proxy.server import serving
from support import ROOT, data, payload, records, wait_until
from support.cli import invoke
from support.logs import written
from support.proxies import url_of
from support.servers import closed_port

scripted = SimpleNamespace(**runpy.run_path(str(ROOT / "checks/scripted.py")))

FIRST, SECOND, TASK = "Print the word", "Have a helper\ncount the files", "Count the files"
ACCOUNT, FOLDER, TOOLS = "account-4711", "/home/ada/shop", [{"name": "shell"}]
SHELL, FAILS = ("shell", {"command": "echo word"}), None


class Story:
    """Sends requests, scripts their answers, and keeps the provider's account of each prompt."""

    def __init__(self, recorder, server, url):
        self.recorder, self.server, self.url = recorder, server, url
        self.expected, self.count = [], 0

    def types(self, prompt, sid):
        self.expected.append({"prompt": prompt, "sid": sid, "tags": {}})
        self.expected[-1] |= {
            "input_tokens": 0,
            "output_tokens": 0,
            "retries": 0,
            "failed_calls": 0,
        }

    def send(self, path, headers, body, answer):
        self.count += 1
        if answer is FAILS:
            self.server.refuse(500)
            self.expected[-1]["retries"] += 1
        else:
            self._script(path, answer)
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            response.read()  # a refusal too, or its retry could begin before it has ended
        return f"{self.count:08}"

    def _script(self, path, answer):
        reply = scripted.Reply(input_tokens=100 * self.count, output_tokens=self.count)
        kind = "text" if isinstance(answer, str) else "call"
        reply = reply._replace(id=f"{self.count:08}", **{kind: answer})
        self.expected[-1]["input_tokens"] += reply.input_tokens
        self.expected[-1]["output_tokens"] += reply.output_tokens
        events = getattr(scripted, "gemini" if ":" in path else path.split("/")[-1])(reply, "m")
        if path.endswith(":generateContent"):
            self.server.reply(
                json.dumps([*events][-1][1]).encode(), content_type="application/json"
            )
        else:
            self.server.reply(b"".join(scripted.encode(events)))

    def check(self, folder=FOLDER):
        """Returns the purposes of the last turn's streams, and their sub-agents."""
        self.recorder.flush()
        turns = sselog.turns(path := self.recorder.settings.path)
        assert [{k: getattr(turn, k) for k in self.expected[0]} for turn in turns] == self.expected
        assert {each["metadata"]["cwd"] for each in records(path, "turn.user_message")} == {folder}
        assert ACCOUNT not in path.read_text()
        starts = [payload(each) for each in records(path, "sselog.stream_start")]
        starts = starts[-len(turns[-1].streams) :]
        return [each["purpose"] for each in starts], [e["agent"] for e in starts if e["agent"]]


@pytest.fixture
def story(log_path, server, request):
    with (
        sselog.Recorder(log_path, **getattr(request, "param", {})) as recorder,
        listen() as listener,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with serving(listener, {"": server.url}, partial(open_exchange, recorder, "run")):
            yield Story(recorder, server, url)


def said(role, *texts, kind="text"):
    return {"role": role, "content": [{"type": kind, "text": text} for text in texts]}


def used_tool(number, *texts):
    use = {"type": "tool_use", "id": f"toolu_{number}", "name": "shell", "input": {}}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "Done"}
    results = {"role": "user", "content": [result, *said("user", *texts)["content"]]}
    return [{"role": "assistant", "content": [use]}, results]


NOTE = "<system-reminder>Mind the house rules.</system-reminder>"


def claude(story, prompt_id, messages, answer, kind="main", **hints):
    hints |= {"session_id": "s-1", "prompt_id": prompt_id, "request_class": kind}
    headers = {f"x-claude-code-{name.replace('_', '-')}": hint for name, hint in hints.items()}
    system = {"role": "system", "content": f"You are in:\n - Primary working directory: {FOLDER}"}
    body = {"model": "m", "stream": True, "tools": TOOLS, "metadata": {"user_id": ACCOUNT}}
    body["messages"] = [messages[0], system, *messages[1:]]
    return story.send("/v1/messages", headers | {"x-stainless-retry-count": "0"}, body, answer)


def test_claude(story, log_path):
    story.types(FIRST, "s-1")
    claude(story, "", [said("user", "ping")], "A probe", "auxiliary")
    history = [said("user", NOTE, FIRST)]
    history += used_tool(claude(story, "p1", history, SHELL), "The text of a skill")
    claude(story, "p1", history, "Word")
    claude(story, "p9", [*history, said("user", "Sum it up")], "A summary", "compaction")
    story.types(SECOND, "s-1")
    history += [said("assistant", "Word"), said("user", NOTE, SECOND)]
    claude(story, "p2", history, FAILS)
    history += used_tool(call := claude(story, "p2", history, ("Agent", {"prompt": TASK})))
    claude(story, "p2", history, "It has begun")
    helper = {"agent_id": "a1", "agent_type": "Explore"}
    claude(story, "p2", [said("user", NOTE, TASK)], "Three", "subagent", **helper)
    claude(
        story, "p2", [said("user", "Go on")], "One", "subagent", agent_id="a2", parent_agent_id="a1"
    )
    claude(story, "p3", [*history, said("assistant", "It has begun"), said("user", NOTE)], "Three")
    purposes, agents = story.check()
    assert purposes == ["main"] * 3 + ["sub-agent"] * 2 + ["main"]
    assert agents == [
        {"id": "a1", "name": "Explore", "parent": None, "tool_call": f"toolu_{call}"},
        {"id": "a2", "name": "sub-agent", "parent": "a1", "tool_call": None},
    ]
    shown = invoke(f"show --log {log_path}").stdout
    assert (f"> {TASK}\n" in shown, NOTE in shown) == (True, False)


COMMAND = "<command-name>/review</command-name>\n<command-args>12</command-args>"


@pytest.mark.parametrize(
    ("texts", "typed"),
    [
        ([NOTE, COMMAND, "Review pull request 12, as follows"], "/review 12"),
        ([COMMAND, "<local-command-stdout>Done</local-command-stdout>", FIRST], FIRST),
        (["[Request interrupted by user]", FIRST, NOTE], FIRST),
    ],
)
def test_claude_adds_texts_around_the_prompt(story, texts, typed):
    story.types(typed, "s-1")
    claude(story, "p1", [said("user", *texts)], "Yes")
    story.check()


def test_claudes_tags_take_linear_time_although_they_are_never_closed(story):
    story.types(FIRST, "s-1")
    unclosed = f"<command-name>{FIRST}</command-name>" + "<command-args>" * 50_000
    claude(story, "p1", [said("user", unclosed, "Its expansion")], "Yes")
    [prompt] = written(story.recorder, "turn.user_message")
    assert payload(prompt)["message"].startswith(FIRST)


def test_a_sub_agent_stays_in_its_turn_while_the_person_goes_on(story):
    story.types(FIRST, "s-1")
    claude(story, "p1", [said("user", FIRST)], ("Agent", {"prompt": TASK}))
    story.types(FIRST, "s-1")
    claude(story, "p2", [said("user", FIRST)], "Again")
    story.expected.reverse()
    claude(story, "p1", [said("user", TASK)], "Three", "subagent", agent_id="a1")
    story.expected.reverse()
    story.check()


def test_codex(story):
    def send(turn, items, answer, follows=None, **facts):
        facts = {"request_kind": "turn", "root_turn_id": turn, "installation_id": ACCOUNT} | facts
        body = {"model": "m", "stream": True, "input": items, "previous_response_id": follows}
        body["client_metadata"] = {"x-codex-turn-metadata": json.dumps(facts)}
        stale = {"session-id": "s-1", "x-codex-turn-metadata": '{"request_kind": "prewarm"}'}
        return story.send("/v1/responses", stale | {"chatgpt-account-id": ACCOUNT}, body, answer)

    def output(number):
        return [{"type": "function_call_output", "call_id": f"call_{number}", "output": "Done"}]

    user = partial(said, "user", kind="input_text")
    context = user(f"<environment_context>\n  <cwd>{FOLDER}</cwd>\n</environment_context>")
    origin = {"content_item_metadata": [{"provenance": {"type": "harness"}}]}
    added = user("A hook's remark") | {"internal_chat_message_metadata_passthrough": origin}
    story.types(FIRST, "s-1")
    call = send("t1", [context, user(FIRST), added], SHELL)
    title = {"session-id": "s-2", "x-codex-turn-metadata": '{"thread_source": "thread_title"}'}
    story.send("/v1/responses", title, {"model": "m", "stream": True, "input": "Name it"}, "A name")
    send("t1", output(call), "Word", f"resp_{call}")
    story.types(SECOND, "s-1")
    early = {"request_kind": "compaction", "compaction": {"phase": "pre_turn"}}
    send("t2", [context, user(FIRST)], "A summary", **early)
    send("t2", [user(SECOND)], FAILS, "resp_00000002")
    call = send("t2", [context, user(SECOND)], ("spawn_agent", {"message": TASK}))
    send("t2", output(call), "It has begun", f"resp_{call}")
    helper = {"thread_id": "h1", "parent_thread_id": "s-1", "agent_name": "/root/count"}
    send("", [], "Warm", request_kind="prewarm", **helper)
    task = {"type": "agent_message", "content": [{"text": "New task"}, {"encrypted_content": TASK}]}
    send("t2", [context, task], "Three", **helper)
    purposes, agents = story.check()
    assert purposes == ["side", "main", "main", "main", "side", "sub-agent"]
    assert agents == [{"id": "h1", "name": "count", "parent": None, "tool_call": f"call_{call}"}]


def test_a_warm_up_is_free_and_makes_no_turn(story, server, log_path):
    headers = {"session-id": "s-1", "x-codex-turn-metadata": "{}"}
    done = {"status": "completed", "usage": {"input_tokens": 0, "output_tokens": 0}}
    server.reply(*scripted.encode([("", {"type": "response.completed", "response": done})]))
    body = {"model": "gpt-4o", "stream": True, "input": [said("user", FIRST, kind="input_text")]}
    httpx2.post(f"{story.url}/v1/responses", json=body | {"generate": False}, headers=headers)
    wait_until(lambda: written(story.recorder, "sselog.stream_end"))
    assert sselog.turns(log_path) == []
    story.types(FIRST, "s-1")
    story.send("/v1/responses", headers, body, "Word")
    story.recorder.flush()
    [turn] = sselog.turns(log_path)
    assert (len(turn.streams), len(turn.charges)) == (2, 1)


@pytest.mark.parametrize("has_login", [False, True])
def test_gemini(story, has_login):
    def send(contents, answer, tool="shell"):
        body = {"contents": contents, "tools": [{"functionDeclarations": [{"name": tool}]}]}
        method = ":streamGenerateContent?alt=sse" if tool else ":generateContent"
        if not tool:
            body = {"contents": contents, "systemInstruction": user("You do Task Routing.")}
        if has_login:
            body = {"model": "m", "project": ACCOUNT, "request": body | {"session_id": "s-1"}}
        path = "/v1internal" if has_login else "/v1beta/models/m"
        story.send(path + method, {"user-agent": "GeminiCLI/1"}, body, answer)

    def user(*texts, role="user"):
        return {"role": role, "parts": [{"text": text} for text in texts]}

    tool_use = [
        {"role": "model", "parts": [{"functionCall": {"name": "shell", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "shell", "response": {}}}]},
    ]
    context = f"<session_context>\n- **Workspace Directories:**\n  - {FOLDER}\n</session_context>"
    story.types(FIRST, sid := "s-1" if has_login else "run")
    send([user(context), user(FIRST)], "Easy", None)
    send(history := [user(context, FIRST)], SHELL)
    send(history := [*history, *tool_use], "Word")
    history += [user("Word", role="model"), user("Please continue.")]
    send(history, "No more")
    story.types(SECOND, sid)
    files = ("\n--- Content from referenced files ---", "The text of a file")
    history += [user("No more", role="model"), user(SECOND, *files)]
    send(history, "Easy", None)
    send(history, FAILS)
    send(history, ("invoke_agent", {"agent_name": "generalist", "prompt": TASK}))
    send([user(TASK)], "Easy", None)
    send([user(TASK)], "Three", "complete_task")
    send([user(TASK), user("Three", role="model"), user("Finish now")], "Three", "complete_task")
    send([*history, *tool_use], "Three")
    purposes, agents = story.check()
    assert purposes == ["side", "main", "main", "side", "sub-agent", "sub-agent", "main"]
    assert (agents[0]["name"], agents[0]) == ("generalist", agents[1])


def test_opencode(story):
    def send(messages, answer, own="s-1", parent=None, is_title=False):
        headers = {"x-opencode-session-id": own}
        headers |= {"x-opencode-parent-session-id": parent} if parent else {}
        work = {"system": f"<env>\n  Working directory: {FOLDER}\n</env>", "tools": TOOLS}
        body = {"model": "m", "stream": True, "messages": messages} | ({} if is_title else work)
        return story.send("/v1/messages", headers, body, answer)

    story.types(FIRST, "s-1")
    send([said("user", "Give this a title", FIRST)], "A title", is_title=True)
    history = [said("user", f'"{FIRST}"', NOTE)]
    history += used_tool(send(history, SHELL))
    send(history, "Word")
    story.types(SECOND, "s-1")
    history += [said("assistant", "Word"), said("user", SECOND)]
    send(history, FAILS)
    call = send(history, ("task", {"prompt": TASK, "subagent_type": "general"}))
    inner = send([said("user", TASK)], ("task", {"prompt": "Look"}), "s-2", "s-1")
    send([said("user", "Look")], "Three", "s-3", "s-2")
    send(history + used_tool(call), "Three")
    assert story.check()[1] == [
        {"id": "s-2", "name": "general", "parent": None, "tool_call": f"toolu_{call}"},
        {"id": "s-3", "name": "task", "parent": "s-2", "tool_call": f"toolu_{inner}"},
    ]


def test_any_program_keeps_its_tags_but_no_account_id(story, server):
    story.expected = [{"prompt": FIRST, "sid": "run", "tags": {"job": "nightly"}}]
    body = {"model": "m", "stream": True, "input": FIRST, "user": ACCOUNT}
    body |= {"safety_identifier": ACCOUNT, "metadata": {"job": "nightly", "user_id": ACCOUNT}}
    echo = {"type": "response.in_progress", "response": {"safety_identifier": ACCOUNT}}
    server.reply(*scripted.encode([("", echo)]))
    url = f"{story.url}/v1/projects/{ACCOUNT}/locations/eu/responses"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        assert ACCOUNT.encode() in response.read()
    story.check(os.getcwd())


def test_an_answer_brings_no_account_id_or_key_into_the_log(story, server, log_path):
    keys = {"authorization": "Bearer hidden-key", "chatgpt-account-id": "hidden-account"}
    named = ["hidden-key", "hidden-account", "hidden-query", "org-hidden0123456789AB"]
    named += ["projects/hidden", "organization (4711aaaa-0000-0000-0000-000000000000)"]
    ids = {"user": "hidden-user", "metadata": {"user_id": 'hidden-"id"'}}
    said = 'Write {"user": "ada", "error": 1} to projects/shop'
    events = [{"type": "response.created", "response": ids}]
    events += [{"type": "response.output_text.delta", "delta": said}]
    events += [{"type": "error", "error": {"message": f"Too fast: {named}"}}]
    server.reply(*scripted.encode([("", each) for each in events]))
    server.refuse(429, f"Too fast: {named}")
    url, body = f"{story.url}/v1/responses?key=hidden-query", {"stream": True, "input": FIRST}
    for _ in range(2):
        assert "hidden-key" in httpx2.post(url, json=body | ids, headers=keys).text
    story.recorder.flush()
    ends = [payload(each)["error"] for each in records(log_path, "sselog.stream_end")]
    assert ["Too fast" in each for each in ends] == [True, True]
    assert not [
        each
        for each in ("hidden-", "/hidden", "hidden0", "4711aaaa")
        if each in log_path.read_text()
    ]
    assert data(records(log_path, "response.output_text.delta")[0])["delta"] == said


def test_an_agents_other_request_that_fails_is_no_attempt_of_its_call(story, server, log_path):
    headers = {"session-id": "s-1", "x-codex-turn-metadata": '{"turn_id": "t1"}'}
    story.types(FIRST, "s-1")
    body = {"model": "m", "stream": True, "input": [said("user", FIRST, kind="input_text")]}
    story.send("/v1/responses", headers, body, SHELL)
    with closed_port() as nowhere, listen() as listener:
        opener = partial(open_exchange, story.recorder, "run")
        with serving(listener, {"": nowhere}, opener):
            assert httpx2.get(f"{url_of(listener)}/v1/models", headers=headers).status_code == 502
    story.send("/v1/responses", headers, body | {"input": []}, "Word")
    story.recorder.flush()
    starts = map(payload, records(log_path, "sselog.stream_start"))
    assert [(e["purpose"], e["attempt"]) for e in starts] == [("main", 1), ("side", 1), ("main", 1)]
    assert [(t.prompt, t.outcome) for t in sselog.turns(log_path)] == [(FIRST, "complete")]


@pytest.mark.parametrize(
    "odd", [None, 7, "text", [[]], [{"role": "user", "content": [7]}], {"a": 1}]
)
def test_odd_requests_are_still_recorded(story, odd):
    agents = [
        {"x-claude-code-session-id": "no id; at all"},
        {"x-codex-turn-metadata": json.dumps(odd)},
    ]
    agents += [{"user-agent": "GeminiCLI"}, {"x-opencode-session-id": "run"}]
    keys = ("messages", "system", "systemInstruction", "tools", "client_metadata", "metadata")
    story.types(FIRST, "run")
    for headers in agents:
        story.send("/v1/messages", headers, dict.fromkeys(keys, odd) | {"stream": True}, "Yes")
    story.recorder.flush()
    starts = records(story.recorder.settings.path, "sselog.stream_start")
    assert ([each["sid"] for each in starts], story.recorder.stats().errors) == (["run"] * 4, 0)


def test_no_text_is_kept_with_content_none(log_path, server):
    with sselog.Recorder(log_path, content="none") as recorder, listen() as listener:
        story = Story(recorder, server, f"http://127.0.0.1:{listener.getsockname()[1]}")
        with serving(listener, {"": server.url}, partial(open_exchange, recorder, "run")):
            story.types(FIRST, "s-1")
            claude(story, "p1", [said("user", FIRST)], ("Agent", {"prompt": TASK}))
            claude(
                story, "p1", [said("user", TASK)], "3", "subagent", agent_id="a", agent_type="Pay"
            )
    assert len(records(log_path, "sselog.stream_end")) == 2
    assert not [text for text in (FIRST, TASK, "Pay") if text in log_path.read_text()]


def shown(story, *keys):
    story.recorder.flush()
    command = f"show --log {story.recorder.settings.path} s-1 --json"
    return [
        [row[key] for key in keys] for row in map(json.loads, invoke(command).stdout.splitlines())
    ]


def codex(story, turn, items, answer, **facts):
    facts = {"request_kind": "turn", "root_turn_id": turn} | facts
    headers = {"session-id": "s-1", "x-codex-turn-metadata": json.dumps(facts)}
    headers["user-agent"] = "codex-tui/1.2.3 (Linux)"
    items = [said("user", each) if isinstance(each, str) else each for each in items]
    return story.send("/v1/responses", headers, {"stream": True, "input": items}, answer)


MID_TURN = (
    "The user sent a new message while you were working:\nUse tabs\n\nThis is how Claude Code"
)


def test_what_is_typed_while_claude_works_is_shown_once(story, log_path):
    story.types(FIRST, "s-1")
    history = [said("user", FIRST)]
    history += used_tool(claude(story, "p1", history, SHELL), MID_TURN, NOTE)
    claude(story, "p1", history, FAILS)
    claude(story, "p1", history, "Word")
    claude(story, "p2", [*history, said("assistant", "Word"), said("user", "Wait", SECOND)], "Yes")
    assert shown(story, "prompt", "instructions") == [[FIRST, ["Use tabs"]], [SECOND, ["Wait"]]]
    assert invoke(f"tail --log {log_path} --all").stdout.count("> Use tabs\n") == 1


@pytest.mark.parametrize("story", [{"content": "none"}], indirect=True)
def test_a_log_without_text_does_not_hold_what_was_typed(story, log_path):
    story.types(FIRST, "s-1")
    history = [said("user", FIRST)]
    history += used_tool(claude(story, "p1", history, SHELL), MID_TURN)
    claude(story, "p1", history, "Word")
    assert shown(story, "streams") == [[2]]
    assert "tabs" not in log_path.read_text()


def test_claudes_commands_are_turns_of_their_own(story):
    story.types(FIRST, "s-1")
    claude(story, "p1", [said("user", FIRST)], "Word")
    story.types("!ls", "s-1")
    ran = said("user", "<bash-input>ls</bash-input>\n", "<bash-stdout>a.py</bash-stdout>")
    claude(story, "p2", [ran], "One file")
    story.types("/compact", "s-1")
    for text in ("Sum it up", "Sum it up properly"):
        claude(story, "", [said("user", text)], "A summary", "compaction", compaction="manual")
    story.types("/review 12", "s-1")
    claude(
        story, "", [said("user", "Review target: `12`\nLook")], "Good", "subagent", agent_id="a1"
    )
    launch = said("user", "/code-review 12\n", "<local-command-stdout>Begun</local-command-stdout>")
    claude(story, "p3", [launch], "It is good")
    story.types("/btw Why?", "s-1")
    aside = "<system-reminder>This is a side question from the user.</system-reminder>"
    claude(story, "", [said("user", aside, "Why?")], "Because", "auxiliary")
    story.expected.append(story.expected.pop(-2))  # The work goes on in the review's turn.
    claude(story, "p4", [said("user", NOTE)], "All done")
    story.expected.append(story.expected.pop(-2))
    story.check()


def test_a_workflows_agents_work_for_its_prompt(story):
    story.types(FIRST, "s-1")
    claude(story, "p1", [said("user", FIRST)], ("Workflow", {"script": "run()"}))
    task = said("user", NOTE, f"[Workflow harness] A script wrote this:\n  {TASK}\n", NOTE)
    claude(story, "p1", [task], "Three", "workflow", agent_id="a1")
    [[prompt, [agent]]] = shown(story, "prompt", "agents")
    assert (prompt, agent["prompt"]) == (FIRST, TASK)


def test_esc_during_claudes_tool_aborts_only_that_turn(story):
    story.types(FIRST, "s-1")
    history = [said("user", FIRST)]
    history += used_tool(claude(story, "p1", history, SHELL), "[Request interrupted by user]", "No")
    history[-1]["content"][0]["is_error"] = True
    claude(story, "p2", history, FAILS)
    history[-1]["content"] += said("user", SECOND)["content"]
    claude(story, "p3", history, "Three")
    assert shown(story, "outcome", "failed_tools") == [
        ["aborted", 0],
        ["error", 0],
        ["complete", 0],
    ]


def test_codex_is_stopped_steered_and_given_commands(story, monkeypatch):
    story.types(FIRST, "s-1")
    codex(story, "", [], "Warm", request_kind="prewarm")
    story.recorder.flush()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 30)
    codex(story, "t1", [FIRST], SHELL)
    codex(story, "t2", [said("developer", "<turn_aborted>Stopped</turn_aborted>"), SECOND], FAILS)
    ending = {"status": "incomplete", "incomplete_details": {"reason": "interrupted"}}
    cut = [("", {"type": "response.incomplete", "response": ending})]
    with monkeypatch.context() as patch:
        patch.setattr(scripted, "responses", lambda reply, model: cut)
        codex(story, "t2", [said("developer", "<turn_aborted>Stopped</turn_aborted>"), SECOND], "")
    codex(story, "t2", [SECOND, "Use tabs"], "Three")
    manual = {"request_kind": "compaction", "compaction": {"trigger": "manual"}}
    codex(story, "t3", [FIRST, SECOND], "A summary", **manual)
    review = {"subagent_kind": "review", "thread_id": "h1", "parent_thread_id": "s-1"}
    codex(story, "t4", ["the tests"], "Good", **review)
    assert shown(story, "prompt", "outcome", "instructions", "retries") == [
        [FIRST, "aborted", [], 0],
        [SECOND, "complete", ["Use tabs"], 1],
        ["/compact", "complete", [], 0],
        ["/review the tests", "complete", [], 0],
    ]
    first, second, *_ = sselog.turns(story.recorder.settings.path)
    assert [each.outcome for each in second.streams] == ["error", "aborted", "complete"]
    assert (first.ver, first.duration_ms < 30_000) == ("codex-tui/1.2.3", True)
