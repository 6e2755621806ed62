"""Sub-agents, side calls and repeated answers, in rows, in `show` and in `tail`."""

import json
import re
import shlex
import time

import httpx2
import openai
import pytest
from structlog.contextvars import bind_contextvars

import sselog
from read.agent import amend, finished, recording
from read.logs import Script, chunk, transcripts, write
from sselog import format as fmt
from sselog.read.turns.model import number_of
from sselog.read.turns.totals import totals
from support import data, records
from support.chats import FORMS, Chat, Gemini, Messages, client_of, scripted, send
from support.cli import invoke
from support.servers import DONE, chat_chunk, sse
from support.turns import embed

QUESTION = "What is the capital of Peru?"
PATH = "/v1/chat/completions"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}
GPT_4O = 0.0035  # for that usage


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def log_of(rec):
    assert rec.flush()
    return rec.settings.path


def the_turn(rec):
    [transcript] = transcripts(log_of(rec))
    return transcript.turn, transcript.as_dict()


def printed(*arguments):
    return invoke(shlex.join(map(str, arguments))).stdout


def reply(text, model="gpt-4o", id_="chatcmpl-1"):
    about = {"id": id_, "model": model}
    return chat_chunk(text, **about) + chat_chunk(None, "stop", usage=USAGE, **about) + DONE


def ask(http, prompt, text, *, model="gpt-4o", stream=True, status=200, cut=False, **more):
    body = {"model": model, "stream": stream, "messages": [{"role": "user", "content": prompt}]}
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    whole = {"object": "chat.completion", "model": model, "choices": [choice], "usage": USAGE}
    streamed = chat_chunk(text, model=model) if cut else reply(text, model)
    send(http, PATH, body | more, streamed if stream else whole, status=status)


def orchestrate(http, form=Chat):
    boss = form().say("Plan a trip")
    send(http, *boss.ask("Find a hotel", "Find a flight"))
    hotel, flight = form().say("Find a hotel"), form().say("Find a flight")
    send(http, *flight.ask())
    send(http, *hotel.ask("Read the reviews"))
    send(http, *form().say("Read the reviews").ask())
    send(http, *hotel.give_results("good").ask())
    send(http, *boss.give_results().ask())


@pytest.mark.parametrize("form", FORMS)
def test_sub_agents_form_a_tree_whose_costs_add_up(rec, http, form):
    orchestrate(http, form)
    turn, shown = the_turn(rec)
    assert (shown["text"], len(shown["tool_calls"]), turn.input_tokens) == ("ok", 2, 60)
    agents = {agent["prompt"]: agent for agent in shown["agents"]}
    hotel, flight = agents["Find a hotel"], agents["Find a flight"]
    [reviews] = hotel["agents"]
    assert (reviews["prompt"], reviews["text"], flight["agents"]) == ("Read the reviews", "ok", [])
    assert "good" in hotel["tool_calls"][0]["result"]
    assert [each["calls"] for each in (hotel, flight, reviews)] == [2, 1, 1]
    costs = [each["cost"] for each in (hotel, flight, reviews)]
    assert costs == pytest.approx([turn.cost / 3, turn.cost / 6, turn.cost / 6])
    assert [each.purpose for each in turn.streams] == ["main", *["sub-agent"] * 4, "main"]


def test_a_logged_tool_call_of_a_sub_agent_is_not_the_main_agents(rec, http):
    with rec.session("s") as session:
        ask(http, QUESTION, "Lima")
        with rec.agent("checker"):
            send(http, *(chat := Chat().say("Check it")).ask("x"))
            session.emit("turn.tool.begin", call_id=chat.calls[0][0], name="delegate")
    _, shown = the_turn(rec)
    [agent] = shown["agents"]
    assert (shown["tool_calls"], agent["name"], len(agent["tool_calls"])) == ([], "checker", 1)


def test_the_tree_on_the_screen(rec, http):
    orchestrate(http)
    log = log_of(rec)
    lines = [line.partition(" · ")[0] for line in printed("show", "--log", log).splitlines()]
    assert lines[4:17] == [
        '→ delegate {"task": "Find a hotel"}',
        "← done",
        "",
        "┌ agent delegate",
        "│ > Find a hotel",
        '│ → delegate {"task": "Read the reviews"}',
        "│ ← good",
        "│",
        "│ ┌ agent delegate",
        "│ │ > Read the reviews",
        "│ │ ok",
        "│ ok",
        "",
    ]
    markdown = printed("show", "--markdown", "--log", log)
    assert "\n>\n> > **Agent** `delegate` · gpt-4o" in markdown
    assert markdown.count("10 in · 1 out · <$0.0001") == 2
    tail = [line.partition(" │ ")[2] for line in printed("tail", "--log", log).splitlines()]
    assert {"│ ┌ agent delegate", "│ │ > Read the reviews", "│ │ ok"} <= set(tail)
    assert sum(line.endswith("delegate so far $0.0001") for line in tail) == 1


@pytest.mark.parametrize("logs_prompt", [False, True])
def test_side_calls_around_an_answer(rec, http, logs_prompt):
    if logs_prompt:
        rec.session("s").user_message(QUESTION)
        bind_contextvars(sid="s")
    embed(http)
    ask(http, f"Choose a route for: {QUESTION}", "geo", model="gpt-4o-mini", stream=False)
    ask(http, QUESTION, "Li", cut=True)
    ask(http, f"Write a short title for: {QUESTION}", "Peru", model="gpt-4o-mini", stream=False)
    turn, shown = the_turn(rec)
    assert [each.purpose for each in turn.streams] == ["side", "side", "main", "side"]
    assert (turn.prompt, turn.model, turn.outcome) == (QUESTION, "gpt-4o", "truncated")
    assert (shown["text"], turn.failed_calls) == ("Li", 1)
    assert turn.time <= turn.streams[0].time
    assert [each["text"] for each in shown["side_calls"]] == ["", "geo", "Peru"]
    plain = printed("show", turn.user_msg_hash, "--log", log_of(rec))
    assert [line for line in plain.splitlines() if line[:1] == ">"] == [f"> {QUESTION}"]
    assert plain.count("1,000 in · 100 out · $0.0002\n") == 2


def test_a_wrapped_prompt_is_main_and_a_failed_router_is_counted(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        ask(http, QUESTION, "", model="gpt-4o-mini", stream=False, status=500)
        ask(http, f"Context: none. Question: {QUESTION}", "Lima")
    turn, shown = the_turn(rec)
    assert (turn.outcome, turn.failed_calls, shown["text"]) == ("complete", 1, "Lima")
    assert shown["side_calls"][0]["outcome"] == "error"


def test_a_stream_inside_a_tool_does_not_outrank_the_loop_around_it(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        chat = Chat().say(f"Context: none. Question: {QUESTION}")
        send(http, *chat.ask("x"))
        ask(http, "Summarise the page", "A summary")
        send(http, *chat.give_results().ask())
    assert the_turn(rec)[1]["text"] == "ok"


LONG, WRAPPED, MINI = "word " * 30, f"Context: none. Question: {QUESTION}", "gpt-4o-mini"


def say(http, prompt, text, model="gpt-4o", **more):
    """Each word is a token. No text is an HTTP error, and a dash at the end is a broken stream."""
    usage = {"prompt_tokens": 10, "completion_tokens": len(text.split())}
    chunks = b"".join(chat_chunk(word, model=model) for word in re.findall(r"\S+ ?", text))
    ending = (
        b"" if text.endswith("-") else chat_chunk(None, "stop", usage=usage, model=model) + DONE
    )
    body = {"model": model, "stream": True, "messages": [{"role": "user", "content": prompt}]}
    send(http, PATH, body | more, chunks + ending, status=200 if text else 500)


@pytest.mark.parametrize(
    ("first", "second", "outcome", "text"),
    [
        ((QUESTION, "query ", MINI), (WRAPPED, LONG), "complete", LONG),
        ((QUESTION, "query ", MINI), (WRAPPED, "Li-"), "truncated", "Li-"),
        ((QUESTION, "query ", MINI), (WRAPPED, ""), "error", ""),
        ((QUESTION, LONG * 2), ("Do step one", LONG), "complete", f"{LONG * 2}\n\n{LONG}"),
        ((QUESTION, LONG), ("Do step one", ""), "error", LONG),
        ((QUESTION, "Draft"), ("Improve it", "Lima"), "complete", "Draft\n\nLima"),
        ((QUESTION, LONG), ("Write a title", "Peru"), "complete", LONG),
        ((WRAPPED, LONG), (QUESTION, "Title"), "complete", LONG),
        ((QUESTION, "Lima"), ("Write a title", "Capital of Peru", MINI), "complete", "Lima"),
        ((QUESTION, "Li-"), ("Write a title", "Capital of Peru", MINI), "truncated", "Li-"),
        ((QUESTION, LONG), ("Write a title", "", MINI), "complete", LONG),
        ((QUESTION, LONG * 2), ("Sum it up", LONG, MINI), "complete", LONG * 2),
        (("Choose a route", ""), (QUESTION, LONG), "complete", LONG),
    ],
)
def test_the_answer_is_what_the_person_got(rec, http, first, second, outcome, text):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        say(http, *first)
        say(http, *second)
    turn, shown = the_turn(rec)
    assert (turn.outcome, turn.model, shown["text"]) == (outcome, "gpt-4o", text)


@pytest.mark.parametrize(
    ("content", "again", "more", "outcome"),
    [
        ("full", (QUESTION, "Lima"), {}, "complete"),
        ("full", (QUESTION, LONG), {"seed": 1}, "complete"),
        ("none", (QUESTION, LONG), {}, "complete"),
        ("full", (QUESTION, "Lima"), {"seed": 1}, "complete"),
        ("full", ("Something else", LONG), {}, "error"),
    ],
)
def test_only_an_answer_to_the_same_prompt_makes_a_failure_good(
    log_path, content, again, more, outcome
):
    with sselog.Recorder(log_path, content=content) as rec, client_of(httpx2.Client) as http:
        with rec.tap(http), rec.session("s") as session:
            session.user_message(QUESTION)
            say(http, QUESTION, "")
            say(http, *again, model="gpt-4.1", **more)
        turn, _ = the_turn(rec)
    assert (turn.outcome, turn.failed_calls) == (outcome, 1)


def test_a_whole_answer_stands_in_for_a_stream_that_failed(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        ask(http, QUESTION, "", status=500)
        ask(http, QUESTION, "Lima", model="gpt-4.1", stream=False)
    turn, shown = the_turn(rec)
    assert (turn.outcome, turn.model, shown["text"]) == ("complete", "gpt-4.1", "Lima")


def test_a_failure_counts_for_its_own_model_and_agent(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        say(http, QUESTION, "Lima")
        with rec.agent("checker"):
            say(http, "Check it", "", MINI)
    turn, _ = the_turn(rec)
    found = [(*e.key, e.failed_calls) for by in ("model", "agent") for e in totals([turn], [by])]
    assert found == [("gpt-4o", 0), (MINI, 1), (None, 0), ("checker", 1)]


def test_the_wait_is_for_the_answer_and_not_for_the_query_before_it(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        say(http, QUESTION, "query", MINI)
        time.sleep(0.05)
        say(http, WRAPPED, LONG)
    turn, _ = the_turn(rec)
    assert turn.wait_ms >= (turn.streams[1].time - turn.time).total_seconds() * 1000


def test_a_log_without_purposes_has_them_from_its_messages(rec, http, tmp_path):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        chat = Chat().say(QUESTION)
        send(http, *chat.ask("x"))
        send(http, *chat.give_results().ask())
        say(http, "Write a title", "Peru", MINI)
    found = records(log_of(rec))
    for record in found:
        if record["event"] == fmt.STREAM_START:
            content = data(record)
            for key in ("purpose", "continues", "agent", "streamed"):
                del content["payload"][key]
            record["line"] = fmt.line_of(json.dumps(content))
    [turn] = sselog.turns(write(tmp_path / "old.jsonl", found))
    assert [each.purpose for each in turn.streams] == ["main", "main", "side"]


@pytest.mark.parametrize("form", [Chat, Messages, Gemini])
def test_an_instruction_beside_a_result_is_shown(rec, http, form):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        chat = form().say(QUESTION)
        send(http, *chat.ask("x"))
        last = chat.give_results().history[-1]
        if form is Chat:
            chat.say("Be brief")
        else:
            last.get("parts", last.get("content")).append({"type": "text", "text": "Be brief"})
        send(http, *chat.ask())
    _, shown = the_turn(rec)
    assert (shown["instructions"], shown["text"]) == (["Be brief"], "ok")
    if form is Messages:
        for command in ("show", "tail"):
            assert printed(command, "--log", log_of(rec)).count("> Be brief") == 1


def sdk_stream(text):
    def answer(request):
        request.extensions["reply"] = 200, "text/event-stream", iter([reply(text)])
        return scripted(request)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="x", http_client=http)
    messages = [{"role": "user", "content": QUESTION}]
    return client.chat.completions.create(model="gpt-4o", messages=messages, stream=True)


def lazily(text):
    yield from sdk_stream(text)


@pytest.mark.parametrize("source", [sdk_stream, lazily, lambda text: list(sdk_stream(text))])
def test_an_answer_that_is_tapped_and_handed_over_counts_once(rec, http, source):
    for text in ("Lima", "Cusco"):  # the server gives both the same id
        list(rec.stream(source(text)))
    found = transcripts(log_of(rec))
    assert [each.joined("text") for each in found] == ["Lima", "Cusco"]
    for turn in (each.turn for each in found):
        assert (turn.input_tokens, turn.cost, turn.unpriced_calls) == (1000, GPT_4O, 0)
        assert sum(each.cost or 0 for each in turn.streams) == GPT_4O
    if source is not lazily:  # whose records are in the turn before
        assert printed("tail", "--log", log_of(rec)).count("Lima") == 1


def test_requests_with_one_response_id_are_separate_work(rec, http):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        for _ in range(2):
            ask(http, QUESTION, "Lima")
    with rec.session("t") as session:
        session.user_message(QUESTION)
        for _ in range(2):
            list(rec.stream([reply("Lima")]))
    assert [turn.input_tokens for turn in sselog.turns(log_of(rec))] == [2000, 2000]


def response_events():
    response = {"id": "resp_12345678", "model": "gpt-4o"}
    output = [{"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Lima"}]}]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    done = response | {"status": "completed", "output": output, "usage": usage}
    delta = {"type": "response.output_text.delta", "item_id": "m", "output_index": 0}
    events = [
        {"type": "response.created", "response": response},
        *(delta | {"delta": text} for text in ("Li", "ma")),
        {"type": "response.completed", "response": done},
    ]
    return [sse(event | {"sequence_number": at}) for at, event in enumerate(events)]


@pytest.mark.parametrize(("until", "since"), [(4, 0), (2, 0), (2, 2), (3, 2)])
def test_an_answer_streamed_again_by_its_id_counts_once(rec, http, until, since):
    events = response_events()
    body = {"model": "gpt-4o", "stream": True, "input": QUESTION}
    send(http, "/v1/responses", body, b"".join(events[:until]))
    again = {"reply": (200, "text/event-stream", b"".join(events[since:]))}
    http.get("/v1/responses/resp_12345678?stream=true", extensions=again)
    turn, shown = the_turn(rec)
    assert (shown["text"], turn.outcome, turn.failed_calls) == ("Lima", "complete", 0)
    assert (turn.cost, turn.unpriced_calls, len(turn.streams)) == (GPT_4O, 0, 2)


@pytest.mark.parametrize(
    ("model", "tokens", "expected"),
    [
        ("gpt-4o-mini", 7, 1007),
        ("openai/gpt-4o-2024-08-06", 7, 1000),
        ("my-alias", 1000, 1000),
        (None, 7, 1000),
    ],
)
def test_a_logged_count_adds_only_for_another_model(rec, http, model, tokens, expected):
    with rec.session("s") as session:
        session.user_message(QUESTION)
        ask(http, QUESTION, "Lima")
        session.emit("turn.token_count", model=model, input_tokens=tokens, output_tokens=100)
    assert the_turn(rec)[0].input_tokens == expected


def test_a_resumed_session_repeats_its_total(log_path):
    for counts in ([(100, 100), (300, 200)], [(300, 200), (350, 50)]):
        with recording(log_path) as agent:
            chat = agent.session("s")
            chat.prompt("Go on")
            for total, last in counts:
                usage = {"total_token_usage": total, "last_token_usage": last}
                info = {key: {"input_tokens": count} for key, count in usage.items()}
                chat.log("turn.token_count", model="gpt-4o", info=info)
    turns = sselog.turns(log_path)
    assert [turn.input_tokens for turn in turns] == [300, 50]
    assert sselog.turns(log_path, hash=turns[1].user_msg_hash)[0].input_tokens == 50


def test_where_the_time_went(log_path, tmp_path):
    with recording(log_path) as agent:
        chat = agent.session("s")
        chat.prompt("Hi")
        chat.answer(retries=0, status=429)
        agent.pause(1600)
        chat.answer(chunk(call=("call_12345678", "shell", "{}")), retries=1)
        agent.pause(1900)
        result = {"role": "tool", "tool_call_id": "call_12345678", "content": "ok"}
        chat.answer("Do", "ne", messages=[result])
        agent.pause(60_000)
        chat.log("turn.feedback", score=1)
        log = write(tmp_path / "timed.jsonl", agent.timed())
    shown = json.loads(printed("show", "--json", "--log", log))
    assert (shown["first_token_ms"], shown["wait_ms"], shown["duration_ms"]) == (100, 4200, 4400)
    split = {"retries": 1800, "waiting": 200, "streaming": 300, "tools": 2000, "other": 100}
    assert shown["time_ms"] == split


def test_show_served_is_what_the_user_was_sent(log_path):
    with recording(log_path) as agent:

        def endpoint(*sent):
            chat = agent.session("web")
            chat.prompt("Hi")
            chat.answer("The password is 123")
            yield from sent

        agent.serve("web", endpoint("The password is ", finished("***")))
        agent.serve("web", endpoint(b"data: one\n\n", b"data: two\n\n"))
        agent.session("web").prompt("Hello?")
    lines = printed("show", "web", "--served", "--json", "--log", log_path).splitlines()
    shown = [(each["text"], len(each["notes"])) for each in map(json.loads, lines)]
    assert shown == [("The password is ***", 0), ("one\ntwo", 0), ("", 1)]


def test_turns_of_two_workers_are_numbered_in_order(log_path, tmp_path):
    with recording(log_path) as one, recording(tmp_path / "other.jsonl") as two:
        for at, worker in enumerate((one, one, two, one, two, two)):
            worker.session("chat").prompt(f"prompt {at + 1}")
            time.sleep(0.002)
    turns = sselog.turns(tmp_path)
    assert [turn.turn_id for turn in turns] == list("121323")
    assert list(map(number_of, turns)) == [f"#{place}" for place in range(1, 7)]
    assert "turn #5 · " in (shown := printed("show", "chat#5", "--log", tmp_path))
    assert re.findall("prompt .", shown) == ["prompt 5"]


def test_tail_tells_apart_the_turns_of_a_second_process(tmp_path):
    script = Script()
    for pid in (11, 22):
        script.session("chat", run=f"r{pid}", pid=pid).prompt("Hi")
    shown = printed("tail", "--log", script.save(tmp_path / "log.jsonl"))
    assert re.findall("session .*", shown) == [
        "session chat · turn 1", "session chat · turn 1 · pid 22",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("model", "tool", "dollars"),
    [
        ("gpt-4o", "file_search_requests", 0.0025),
        ("gpt-4o", "web_search_requests", 0.01),
        ("gemini-2.5-flash", "web_search_requests", 0.035),
    ],
)
def test_hosted_searches_have_their_price(rec, http, tmp_path, model, tool, dollars):
    ask(http, QUESTION, "Lima", model=model)
    found = records(log_of(rec))
    [plain] = sselog.turns(log_of(rec))
    [end] = [each for each in found if each["event"] == fmt.STREAM_END]
    amend(end, raw_usage=USAGE | {"server_tool_use": {tool: 2}})
    [searched] = sselog.turns(write(tmp_path / "searched.jsonl", found))
    assert searched.cost - plain.cost == pytest.approx(2 * dollars)
