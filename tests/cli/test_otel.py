"""`sselog otel`, through the official exporter to a receiver on loopback."""

import json
import os
import signal
import sys
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import sselog
from read.agent import recorded, recording, relay
from read.logs import CONVERSATION, START, Script, as_codex, chunk, write
from sselog import format as fmt
from sselog.otel import feed
from sselog.otel.receiver import Receiver
from support import ROOT, records, shared
from support.answers import reply_json
from support.chats import FORMS, Chat, Gemini, Messages, client_of, send
from support.cli import invoke
from support.otlp import ACCEPTED, otlp_receiver
from support.servers import HELLO, closed_port

RELEASED = ROOT / "tests" / "promises" / "logs" / "240e359"
INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
TOOL_CALL = chunk(call=("call_1", "shell", "{}"))


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with otlp_receiver() as running:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        yield running


@pytest.fixture
def otel(receiver):
    def spans_of(log, flags=""):
        if isinstance(log, sselog.Recorder):
            assert log.flush()
            log, flags = log.settings.path, f"{flags} --settle 0"
        invoke(f"otel --log {log} {flags}")
        return receiver.take()

    return spans_of


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def tree(spans, parent=None):
    lines = []
    for span in sorted((s for s in spans if s.parent == parent), key=lambda s: (s.name, s.start)):
        tokens = [str(span.about[key]) for key in (INPUT, OUTPUT) if key in span.about]
        lines += [" ".join([span.name, *tokens]), *(f"  {e}" for e in tree(spans, span.id))]
    return lines


def named(spans, start):
    return sorted((span for span in spans if span.name.startswith(start)), key=lambda s: s.start)


def facts(spans):
    return {span.id: vars(span) | {"resource": None} for span in spans}


def times(span):
    """In milliseconds since `START`."""
    return tuple(each // 10**6 - int(START.timestamp()) * 1000 for each in (span.start, span.end))


def orchestrate(http, form):
    boss = form().say("Plan a trip")
    send(http, *boss.ask("Find a hotel"))
    hotel = form().say("Find a hotel")
    send(http, *hotel.ask("Read the reviews"))
    send(http, *form().say("Read the reviews").ask())
    send(http, *hotel.give_results("good").ask())
    send(http, *boss.give_results().ask())


@pytest.mark.parametrize("form", FORMS)
def test_a_turn_is_a_trace_of_calls_tools_and_sub_agents(rec, http, otel, form):
    with rec.session("s", tags={"user_id": 7, "plan": "pro"}):
        orchestrate(http, form)
    spans = otel(rec)
    call = "generate_content gpt-4o 10 1" if form is Gemini else "chat gpt-4o 10 1"
    expected = f"""\
invoke_agent
  {call}
  {call}
  execute_tool delegate
    invoke_agent delegate
      {call}
      {call}
      execute_tool delegate
        invoke_agent delegate
          {call}"""
    found = tree(spans)
    if form is Gemini:  # its tool calls have no ids, and so do not say which agent they started
        assert sorted(map(str.strip, found)) == sorted(map(str.strip, expected.split("\n")))
        assert f"      {call}" in found
    else:
        assert found == expected.split("\n")
    assert len({span.trace for span in spans}) == 1
    by_id = {span.id: span for span in spans}
    for span in spans:
        assert span.about.items() >= {"session.id": "s", "sselog.tag.plan": "pro"}.items()
        assert span.about["user.id"] == "7"
        parent = by_id.get(span.parent, span)
        assert parent.start <= span.start <= span.end <= parent.end
    [turn] = sselog.turns(rec.settings.path)
    assert sum(span.about.get("sselog.cost_usd", 0) for span in spans) == pytest.approx(turn.cost)


def test_a_call_is_one_span_with_its_retries(tmp_path, otel):
    with recording(tmp_path / "raw.jsonl") as agent:
        chat = agent.session("s")
        chat.prompt("Hi")
        chat.answer(retries=0, status=529)
        chat.answer("Hello", retries=1)
        log = write(tmp_path / "log.jsonl", agent.timed())
    [call] = named(otel(log), "chat")
    [turn] = sselog.turns(log)
    failed, answered = turn.streams
    began, first_chunk = (failed.time - START) // timedelta(milliseconds=1), 0.3
    assert (times(call), call.is_client, call.error) == ((began, began + 400), True, None)
    retry = {"sselog.stream": failed.id, "sselog.outcome": "error"}
    assert call.events == [("sselog.retry", retry | {"http.response.status_code": 529})]
    assert call.about == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "s",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.stream": True,
        "gen_ai.response.model": "gpt-4o",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.response.time_to_first_chunk": pytest.approx(first_chunk),
        INPUT: 1000,
        OUTPUT: 100,
        "http.response.status_code": 200,
        "server.address": "127.0.0.1",
        "server.port": 8808,
        "session.id": "s",
        "sselog.cost_source": "list",
        "sselog.cost_usd": pytest.approx(0.0035),
        "sselog.outcome": "complete",
        "sselog.purpose": "main",
        "sselog.retries": 1,
        "sselog.stream": answered.id,
    }


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_tool_runs_as_logged_or_else_until_the_next_request(tmp_path, otel, is_logged):
    script = Script()
    (chat := script.session("s")).prompt("Build")
    chat.answer(TOOL_CALL, duration_ms=200)
    for stage in ("begin", "end"):
        chat.log(f"turn.tool.{stage}" if is_logged else "turn.note", call_id="call_1", name="shell")
    chat.answer("Done", messages=[{"role": "tool", "tool_call_id": "call_1", "content": "ok"}])
    [tool] = named(otel(script.save(tmp_path / "log.jsonl")), "execute_tool shell")
    expected = ((500, 600), "logged") if is_logged else ((400, 700), "inferred")
    assert (times(tool), tool.about["sselog.timing"]) == expected


def test_text_goes_only_with_content(rec, http, otel, receiver):
    chat = Chat()
    chat.history.append({"role": "system", "content": "SECRET rules"})
    send(http, *chat.say("SECRET prompt").ask("SECRET task"))
    send(http, *chat.give_results("SECRET result").ask())
    path, body, _ = chat.say("SECRET again").ask()
    send(http, f"{path}?key=SECRET", body, b'data: {"error":{"message":"SECRET error"}}\n\n')
    assert [span.error for span in otel(rec) if span.error] == ["error", "error"]
    assert not any(b"SECRET" in request.body for request in receiver.requests)

    spans = otel(rec, "--content")
    assert [span.error for span in spans if span.error] == ["SECRET error"] * 2
    [tool] = named(spans, "execute_tool")
    assert tool.about["gen_ai.tool.call.arguments"] == '{"task": "SECRET task"}'
    assert tool.about["gen_ai.tool.call.result"] == "SECRET result"
    call_id = tool.about["gen_ai.tool.call.id"]

    def said(span):
        sides = (json.loads(span.about[f"gen_ai.{side}.messages"]) for side in ("input", "output"))
        return [(each["role"], *each["parts"][0].values()) for side in sides for each in side]

    first, second = (span for span in spans if span.is_client and not span.error)
    assert said(first) == [
        ("system", "text", "SECRET rules"),
        ("user", "text", "SECRET prompt"),
        ("assistant", "tool_call", call_id, "delegate", {"task": "SECRET task"}),
    ]
    answer = ("assistant", "text", "ok")
    assert said(second) == [("tool", "tool_call_response", call_id, "SECRET result"), answer]
    [root] = (span for span in spans if span.id == first.parent)
    assert said(root) == [("user", "text", "SECRET prompt"), answer]


def test_text_beside_a_tools_result_is_in_the_calls_input(rec, http, otel):
    chat = Messages().say("Hi")
    send(http, *chat.ask("look"))
    chat.give_results().history[-1]["content"].append({"type": "text", "text": "Be brief."})
    send(http, *chat.ask())
    last = named(otel(rec, "--content"), "chat")[-1]
    result, beside = json.loads(last.about["gen_ai.input.messages"])
    assert result["role"] == "tool"
    assert beside == {"role": "user", "parts": [{"type": "text", "content": "Be brief."}]}


def test_what_a_retried_attempt_said_is_not_the_turns_answer(tmp_path, otel):
    with recording(tmp_path / "log.jsonl") as agent:
        (chat := agent.session("s")).prompt("Hi")
        chat.answer("Hal", tokens=None)
        chat.answer(TOOL_CALL)
        *_, root = otel(agent.recorder, "--content")
    assert "gen_ai.output.messages" not in root.about


def test_a_tag_that_repeats_the_prompt_is_text(rec, otel):
    prompt = "Why is my SECRET rash spreading?"
    with rec.session("s", tags={"query": prompt, "title": prompt[:24], "grade": "W"}) as session:
        session.user_message(prompt)
    for flags, tags in (("", {"grade"}), ("--content", {"grade", "query", "title"})):
        [root] = otel(rec, flags)
        assert {key.rpartition(".")[2] for key in root.about if ".tag." in key} == tags


def test_arguments_that_nest_too_deep_go_as_text(tmp_path, otel):
    (chat := (script := Script()).session("s")).prompt("Hi")
    chat.answer(chunk(call=("call_1", "shell", deep := "[" * 1000 + "]" * 1000)))
    [call] = named(otel(script.save(tmp_path / "log.jsonl"), "--content"), "chat")
    assert json.loads(call.about["gen_ai.output.messages"])[0]["parts"][0]["arguments"] == deep


def test_a_server_has_its_port_where_the_url_names_none(tmp_path, otel):
    log = tmp_path / "log.jsonl"
    log.write_text(CONVERSATION.read_text().replace("http://127.0.0.1:8808", "https://127.0.0.1"))
    assert {span.about["server.port"] for span in named(otel(log), "chat")} == {443}


def test_what_protobuf_cannot_hold_is_mended(tmp_path, otel):
    script = Script(datetime(1960, 1, 1, tzinfo=UTC))
    (chat := script.session("s")).prompt("é" * 40_000)
    chat.answer("Hi", model="MODEL", stop_reason="MODEL", duration_ms=1e300)
    log = script.save(tmp_path / "log.jsonl")
    log.write_text(log.read_text().replace("MODEL", r"a\\ud83d"))
    call, root = otel(log, "--content")
    assert call.about["gen_ai.response.model"] in ("a?", "a\ufffd")
    [asked] = json.loads(root.about["gen_ai.input.messages"])
    assert asked["parts"][0]["content"] == "é" * 2**15 + fmt.cut_marker(80_000 - 2**16)


@pytest.mark.parametrize("is_sampled", [True, False])
def test_a_turn_joins_the_hosts_trace(rec, http, otel, is_sampled):
    provider = TracerProvider(ALWAYS_ON if is_sampled else ALWAYS_OFF, shutdown_on_exit=False)
    chat, hosts = Chat().say("Hi"), []
    for tasks in (["look"], []):
        with provider.get_tracer("host").start_as_current_span("step") as span:
            send(http, *chat.ask(*tasks))
        chat.give_results()
        context = span.get_span_context()
        hosts.append((f"{context.trace_id:032x}", f"{context.span_id:016x}"))
    *_, first, second, root = spans = otel(rec)
    assert {span.trace for span in spans} == {root.trace}
    assert (first.links, second.links) == ([], hosts[1:])
    if is_sampled:
        assert ((root.trace, root.parent), root.links) == (hosts[0], [])
    else:
        assert (root.trace != hosts[0][0], root.parent, root.links) == (True, None, hosts[:1])


@pytest.mark.parametrize("name", ["codex", "plain", "redacted", "rotated", "text-free", "shared"])
def test_older_logs_give_the_same_spans_each_time_with_their_turns_tokens(otel, name):
    log = shared("logs/codex-style.jsonl") if name == "shared" else RELEASED / name
    spans = otel(log, "--content")
    assert facts(spans) == facts(otel(log, "--content"))
    assert_each_trace_has_its_turns_tokens(spans, sselog.turns(log))


def test_an_answer_that_is_also_served_or_handed_over_counts_once(tmp_path, rec, http, otel):
    with rec.session("s") as session:
        session.user_message("Hi")
        response = send(http, *Chat().say("Hi").ask())
        list(session.stream([response.content]))
    spans = otel(rec)
    assert tree(spans) == ["invoke_agent", "  chat gpt-4o 10 1"]
    log = write(tmp_path / "relayed.jsonl", recorded(relay))
    assert_each_trace_has_its_turns_tokens(otel(log), sselog.turns(log))


def test_the_filters_choose_turns(otel):
    call, root = otel(CONVERSATION, "--outcome truncated")
    assert (call.error, root.error, root.about["session.id"]) == (
        "truncated",
        "truncated",
        "chat-57",
    )


def assert_each_trace_has_its_turns_tokens(spans, turns):
    assert len({span.id for span in spans}) == len(spans) > len(turns)
    sums = {span.trace: [0, 0] for span in spans}
    for span in spans:
        for at, key in enumerate((INPUT, OUTPUT)):
            sums[span.trace][at] += span.about.get(key, 0)
    expected = [[turn.input_tokens or 0, turn.output_tokens or 0] for turn in turns]
    assert sorted(sums.values()) == sorted(expected)


@pytest.mark.parametrize("is_codex", [False, True])
def test_ids_stay_when_earlier_turns_are_gone(tmp_path, otel, is_codex):
    found = records(CONVERSATION)
    if is_codex:  # and without turns' numbers
        found = [as_codex(r | {"flow_id": None, "metadata": {"pid": 1}}) for r in found]
    second = [at for at, r in enumerate(found) if r["event"] == fmt.USER_MESSAGE][1]
    whole = {(s.trace, s.id, s.parent) for s in otel(write(tmp_path / "a.jsonl", found))}
    rest = {(s.trace, s.id, s.parent) for s in otel(write(tmp_path / "b.jsonl", found[second:]))}
    assert (len(whole), len(rest), rest < whole) == (8, 4, True)


def test_ids_never_change(otel):
    *_, call, root = otel(CONVERSATION, "--sid chat-57")
    assert root.trace == "16e7cae23aba2f4d98e2a410b7de8f64"
    assert (root.id, call.id) == ("f28521bc6f54f609", "79cc288adffcb823")


ENDINGS = {
    "answer": lambda chat: chat.answer("Hi"),
    "failure": lambda chat: chat.answer(outcome="error"),
    "tool": lambda chat: chat.answer(TOOL_CALL),
    "open stream": lambda chat: chat.say(chat.start(), "Hi"),
    "tool, then exit": lambda chat: (chat.answer(TOOL_CALL), chat.log(fmt.SESSION_END)),
}


@pytest.mark.parametrize(
    ("ending", "seconds_ago", "is_sent"),
    [
        ("answer", 0, False),
        ("answer", 20, True),
        ("answer", -86400, True),
        ("failure", 20, False),
        ("failure", 130, True),
        ("tool", 130, False),
        ("tool", 610, True),
        ("open stream", 130, False),
        ("open stream", 610, True),
        ("tool, then exit", 0, True),
    ],
)
def test_a_turn_that_may_go_on_is_held_back(tmp_path, receiver, otel, ending, seconds_ago, is_sent):
    script = Script(datetime.now(UTC) - timedelta(seconds=seconds_ago))
    (chat := script.session("s")).prompt("Hi")
    ENDINGS[ending](chat)
    done = invoke(f"otel --log {(log := script.save(tmp_path / 'log.jsonl'))}")
    assert (bool(receiver.take()), "held back 1 turn" in done.stderr) == (is_sent, not is_sent)
    assert len(otel(log, "--settle 0")) >= 2


@pytest.fixture
def follow(monkeypatch):
    """Runs `otel -f`. In each of its pauses a generator takes a step, and Ctrl-C follows those."""

    def run(steps, flags, code=0):
        deadline = time.monotonic() + 20

        def pause(seconds):
            assert time.monotonic() < deadline
            if seconds < 1 and next(steps, "over") == "over":
                signal.raise_signal(signal.SIGINT)
            time.sleep(0.005)

        monkeypatch.setattr(feed, "time", SimpleNamespace(sleep=pause, monotonic=time.monotonic))
        return invoke(f"otel -f {flags}", code).stderr.split("\n")[1:-1]

    return run


def until_it_has(receiver, spans):
    while len(receiver.spans) < spans:
        yield
    assert len(receiver.spans) == spans


def test_following_sends_each_span_once_and_as_a_single_run_would(tmp_path, receiver, otel, follow):
    folder = tmp_path / "logs"
    folder.mkdir()
    with recording(folder / "a.jsonl") as agent:
        (chat := agent.session("old")).prompt("Hi")
        chat.answer("Hello")

    def steps():
        yield from until_it_has(receiver, 2)
        with recording(folder / "b.jsonl", rotate_bytes=4096) as agent:
            (slow := agent.session("slow")).prompt("Think")
            (stream := slow.start("Think")).say("Hm")
            for number in range(3):
                with agent.recorder.session() as quick:
                    (chat := agent.session(quick.sid)).prompt(f"Quick {number}")
                    chat.answer("Yes")
            yield from until_it_has(receiver, 8)
            stream.say(chunk("Done", finish="stop"))
            stream.end()
        yield from until_it_has(receiver, 10)

    said = follow(steps(), f"--log {folder}")
    assert said == [f"sselog: sent 10 spans of 5 turns to {receiver.url}"]
    assert len(list(folder.glob("b.*"))) > 2
    assert facts(receiver.take()) == facts(otel(folder))


def test_a_turn_that_goes_on_after_it_was_sent_gains_only_its_new_spans(tmp_path, receiver, follow):
    with recording(log := tmp_path / "log.jsonl") as agent:
        (chat := agent.session("s")).prompt("Hi")
        chat.answer(TOOL_CALL)

        def steps():
            yield from until_it_has(receiver, 3)
            result = {"role": "tool", "tool_call_id": "call_1", "content": "ok"}
            chat.answer("Done", messages=[result], tokens=(5, 6))
            assert agent.recorder.flush(30)
            yield from until_it_has(receiver, 4)

        follow(steps(), f"--log {agent.log} --settle 50ms")
    assert len(sselog.turns(log)) == 1
    expected = ["invoke_agent", "  chat gpt-4o 1000 100", "  chat gpt-4o 5 6"]
    assert tree(receiver.spans) == [*expected, "  execute_tool shell"]


def test_a_turn_that_joins_the_hosts_trace_late_has_its_root_there(rec, http, receiver, follow):
    def steps():
        yield from until_it_has(receiver, 1)
        with TracerProvider(shutdown_on_exit=False).get_tracer("host").start_as_current_span("s"):
            send(http, *Chat().say("Hi").ask())
        assert rec.flush(30)

    with rec.session("s") as session:
        session.user_message("Hi")
        assert rec.flush(30)
        follow(steps(), f"--log {rec.settings.path} --settle 0")
    [call] = named(receiver.spans, "chat")
    assert (call.trace, call.parent) in {(span.trace, span.id) for span in receiver.spans}


def test_ctrl_c_counts_the_turns_that_were_not_due_yet(tmp_path, receiver, follow):
    with recording(tmp_path / "log.jsonl") as agent:

        def steps():
            (chat := agent.session("s")).prompt("Hi")
            chat.answer(TOOL_CALL)
            yield agent.recorder.flush(30)

        [said] = follow(steps(), f"--log {agent.log}")
    assert f"0 turns to {receiver.url}; held back 1 turn" in said


def test_ctrl_c_among_the_stored_turns_says_that_more_are_left(receiver, follow, monkeypatch):
    def interrupted(*arguments, select=feed.select_turns):
        signal.raise_signal(signal.SIGINT)
        return select(*arguments)

    monkeypatch.setattr(feed, "select_turns", interrupted)
    [said] = follow(iter(()), f"--log {CONVERSATION}")
    assert said.endswith("; stopped before the end of the log")


def test_following_tells_of_refusals_as_they_happen(receiver, follow):
    receiver.answer = lambda spans: (400, {}, b"too old")
    told, _ = follow(iter(()), f"--log {CONVERSATION}", code=1)
    assert told == "sselog: so far 8 spans refused (it answered 400 Bad Request: too old)"


def test_a_stream_that_goes_on_during_a_long_reading_is_held_back(tmp_path, otel, monkeypatch):
    script = Script(datetime.now(UTC))
    (chat := script.session("s")).prompt("Hi")
    stream, log = chat.start(), script.save(tmp_path / "log.jsonl")

    def slowly(*arguments, select=feed.select_turns):
        found = select(*arguments)
        script.now += timedelta(hours=1)
        chat.say(stream, "Hello")
        script.save(log)
        monkeypatch.setattr(feed, "datetime", SimpleNamespace(now=lambda zone: script.now))
        return found

    monkeypatch.setattr(feed, "select_turns", slowly)
    assert otel(log) == []


def test_settle_can_be_longer_than_the_calendar(tmp_path, otel):
    (script := Script()).session("s").prompt("Hi")
    assert otel(script.save(tmp_path / "log.jsonl"), "--settle 9999999d") == []


def test_the_usual_variables_apply(receiver, otel, monkeypatch):
    assert otel(CONVERSATION)[0].resource["service.name"] == "sselog"
    assert receiver.requests[-1].path == "/v1/traces"
    for name, value in {
        "EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/own",
        "EXPORTER_OTLP_HEADERS": "x-team=a%20b",
        "EXPORTER_OTLP_COMPRESSION": "gzip",
        "EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "SERVICE_NAME": "shop",
        "RESOURCE_ATTRIBUTES": "stage=test",
    }.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    resource, request = otel(CONVERSATION)[0].resource, receiver.requests[-1]
    assert (resource["service.name"], resource["stage"], request.path) == ("shop", "test", "/own")
    assert (request.headers["x-team"], request.headers["content-encoding"]) == ("a b", "gzip")


def many_turns(path, count):
    chat = (script := Script()).session("s")
    for number in range(count):
        chat.prompt(f"Question {number}")
        chat.answer("Yes", model="bad" if number == 3 else "m")
    return script.save(path)


def test_a_refused_span_does_not_cost_the_others(tmp_path, receiver):
    def answer(spans):
        is_bad = any(span.about.get("gen_ai.response.model") == "bad" for span in spans)
        return (413, {}, b"too large") if is_bad else ACCEPTED

    receiver.answer = answer
    done = invoke(f"otel --log {many_turns(tmp_path / 'log.jsonl', 260)}", code=1)
    assert len({span.id for span in receiver.spans}) == len(receiver.spans) == 519
    assert done.stderr.startswith(f"sselog: sent 519 spans of 260 turns to {receiver.url}; 1 span")
    assert done.stderr.endswith(": too large)\n")


def test_spans_that_a_receipt_rejects_are_counted(receiver):
    receipt = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 3, "error_message": "too\nold"}
    )
    receiver.answer = lambda spans: (200, {}, receipt.SerializeToString())
    assert invoke(f"otel --log {CONVERSATION}", code=1).stderr == (
        f"sselog: sent 5 spans of 3 turns to {receiver.url}; 3 spans refused (too old)\n"
    )


@pytest.mark.parametrize(("asked", "times"), [(0, 1), (0, 8), (15, 1)])
def test_a_busy_receiver_is_tried_again(receiver, otel, monkeypatch, asked, times):
    answers = iter([*[(503, {"retry-after": str(asked)}, b"")] * times, ACCEPTED])
    receiver.answer, pauses = lambda spans: next(answers), []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append)
    monkeypatch.setattr(sys.modules[Receiver.__module__], "time", clock)
    assert len(otel(CONVERSATION)) == 8
    assert sum(pauses) >= asked


@pytest.mark.parametrize(
    ("answer", "said", "most_requests"),
    [
        ((401, {}, b"no such key"), "401 Unauthorized: no such key", 1),
        ((503, {"retry-after": "0"}, b""), "503 Service Unavailable", 12),
        ((429, {"retry-after": "3600"}, b""), "429 Too Many Requests", 1),
        ((400, {}, b"which experiment?"), "400 Bad Request: which experiment?", 50),
        ((302, {"location": "/login"}, b""), "302 Found", 1),
        ((200, {"content-type": "text/html"}, b"<p>Sign in"), "200 OK with a web page", 1),
    ],
)
def test_a_receiver_that_takes_nothing_ends_the_run(
    tmp_path, monkeypatch, receiver, answer, said, most_requests
):
    if answer[0] == 503:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    receiver.answer = lambda spans: answer
    done = invoke(f"otel --log {many_turns(tmp_path / 'log.jsonl', 30)}", code=2)
    assert done.stderr == f"sselog: cannot send to {receiver.url}: it answered {said}\n"
    assert len(receiver.requests) <= most_requests


def test_an_unreachable_receiver_is_named_without_its_password(monkeypatch):
    with closed_port() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url.replace("//", "//me:secret@"))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")
        done = invoke(f"otel -f --log {CONVERSATION}", code=2)
    assert done.stderr.split("\n")[1:] == [f"sselog: cannot send to {url}: Connection refused", ""]


@pytest.mark.parametrize(
    ("flags", "variables", "said"),
    [
        ("--settle soon", {}, "bad settle: expected a duration"),
        ("-f --log -", {}, "cannot follow piped input"),
        ("", {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "expected http/protobuf, got 'grpc'"),
        ("", {"OTEL_SDK_DISABLED": "true"}, "OTEL_SDK_DISABLED is true"),
        ("", {"OTEL_ATTRIBUTE_COUNT_LIMIT": "many"}, "bad OTEL_ variable"),
        ("", {"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1"}, "endpoint or a header is not valid"),
    ],
)
def test_bad_input_is_named(monkeypatch, receiver, flags, variables, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert said in invoke(f"otel --log {CONVERSATION} {flags}", code=2).stderr
    assert not receiver.requests


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "sselog.otel.receiver", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    assert 'pip install ".[otel]"' in invoke(f"otel --log {CONVERSATION}", code=2).stderr


@pytest.mark.parametrize("sid", ["chat-42", None])
def test_a_call_has_its_parameters_a_real_conversation_and_the_providers_tools(
    rec, server, otel, sid
):
    content = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "teal"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": "A colour"},
        {"type": "tool_use", "id": "t1", "name": "paint", "input": {}},
    ]
    reply_json(server, {"type": "message", "content": content, "stop_reason": "tool_use"})
    asked = {"model": "a-1", "messages": HELLO, "max_tokens": 50, "temperature": 1}
    with rec.tap(), rec.session(sid):
        httpx2.post(f"{server.url}/v1/messages", json=asked)
    about = named(otel(rec, "--content"), "chat")[0].about
    assert about.get("gen_ai.conversation.id") == sid
    assert (
        repr([about[f"gen_ai.request.{key}"] for key in ("max_tokens", "temperature")])
        == "[50, 1.0]"
    )
    [message] = json.loads(about["gen_ai.output.messages"])
    searched, found, painted = message["parts"]
    assert (message["finish_reason"], painted["type"]) == ("tool_call", "tool_call")
    assert searched["server_tool_call"] == {"type": "web_search", "arguments": {"query": "teal"}}
    assert (found["id"], found["server_tool_call_response"]["result"]) == ("s1", "A colour")


@pytest.mark.parametrize(
    ("is_error", "flags", "error"),
    [(False, "", None), (True, "", "tool_error"), (True, "--content", "No such file")],
)
def test_a_tool_whose_result_is_an_error_has_failed(rec, server, otel, is_error, flags, error):
    use = {"type": "tool_use", "id": "toolu_12345678", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "No such file"}
    history = [
        *HELLO,
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [result | {"is_error": is_error}]},
    ]
    rec.tap()
    for sent, block in ((HELLO, use), (history, {"type": "text", "text": "It is gone."})):
        reply_json(server, {"type": "message", "content": [block], "stop_reason": "end_turn"})
        httpx2.post(f"{server.url}/v1/messages", json={"model": "a-1", "messages": sent})
    [tool] = named(otel(rec, flags), "execute_tool")
    assert tool.error == error
