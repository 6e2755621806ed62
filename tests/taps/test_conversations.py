"""How calls find their turn, their agent and their tags."""

import asyncio
import contextvars
import enum
import gc
import json
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import structlog
from fastapi import FastAPI
from fastapi.testclient import TestClient

import sselog
from sselog.recording.turns import conversations
from support import payload
from support.chats import FORMS, Chat, Gemini, Messages, Responses, client_of, send
from support.logs import written
from support.servers import chat_chunk, sse
from support.turns import QUESTION, WHOLE, embed, prompts, starts, turns


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def make_a_title(http, question=QUESTION):
    messages = [{"role": "user", "content": f"Write a short title for: {question}"}]
    send(http, "/v1/chat/completions", {"model": "gpt-4o-mini", "messages": messages}, WHOLE)


@pytest.mark.parametrize("form", FORMS)
def test_equal_prompts_keep_their_own_tool_loops(rec, http, form):
    chats = [form().say("yes") for _ in range(3)]
    for at, chat in enumerate(chats):
        send(http, *chat.ask(f"file {at}"))
    for at in (1, 2, 0):
        send(http, *chats[at].give_results().ask())
    assert turns(rec) == ["1", "2", "3", "2", "3", "1"]
    ids = [record["stream"] for record in written(rec, "sselog.stream_start")]
    assert [start["continues"] for start in starts(rec)] == [None] * 3 + [ids[1], ids[2], ids[0]]


def test_a_tool_calls_id_leads_back_when_the_history_has_been_compacted(rec, http):
    chat = Chat().say("first")
    send(http, *chat.ask("a"))
    send(http, *Chat().say("second").ask())
    chat.history[0] = {"role": "user", "content": "A summary of the work so far"}
    send(http, *chat.give_results().ask())
    assert turns(rec) == ["1", "2", "1"]


SCREENSHOTS = {
    Chat: {"content": [{"type": "text", "text": "This is file 1:"}, {"type": "image_url"}]},
    Responses: {"content": [{"type": "input_image"}]},
    Gemini: {"parts": [{"inlineData": {"data": "AAAA"}}]},
}


@pytest.mark.parametrize("form", SCREENSHOTS)
def test_a_tools_screenshot_is_no_prompt_but_a_persons_is(rec, http, form):
    chat = form().say(QUESTION)
    send(http, *chat.ask("look"))
    for tasks in (["look again"], []):
        chat.give_results().history += [{"role": "user", **SCREENSHOTS[form]}] * 2
        send(http, *chat.ask(*tasks))
    chat.history.append({"role": "user", **SCREENSHOTS[form]})
    send(http, *chat.ask())
    assert turns(rec) == ["1", "1", "1", "2"]


@pytest.mark.parametrize("form", [*SCREENSHOTS, Messages])
def test_a_prompt_after_an_answer_in_json_opens_a_turn(rec, http, form):
    chat = form().say(QUESTION)
    send(http, *chat.ask("the answer"))
    history = chat.give_results("Final result processed.").history
    if form is Messages:
        history[-1]["content"].append({"type": "text", "text": "And of Chile?"})
    else:
        history.append({"role": "user", **SCREENSHOTS[form]})
    send(http, *chat.ask())
    assert turns(rec) == ["1", "2"]


def test_a_tools_file_after_the_next_prompt_does_not_replace_it(rec, http):
    chat = Chat().say(QUESTION)
    send(http, *chat.ask("look", "the answer"))
    chat.give_results("Final result processed.").say("And of Chile?")
    chat.say([{"type": "text", "text": '<pyai:tool_result file_id="1">'}, {"type": "image_url"}])
    send(http, *chat.ask())
    assert prompts(rec) == [QUESTION, "And of Chile?"]


class NamedChat(Chat):
    """A server whose tool calls' ids are long, and yet the same in every conversation."""

    def new_id(self, at):
        return f"functions.delegate:{at}"


def test_an_id_that_many_conversations_have_does_not_outweigh_the_history(rec, http):
    chats = [NamedChat().say(f"question {number}") for number in range(40)]
    for chat in chats:
        contextvars.Context().run(send, http, *chat.ask("a"))
    contextvars.Context().run(send, http, *chats[-1].give_results().ask())
    assert turns(rec)[-1] == "40"


@pytest.mark.parametrize("form", FORMS)
def test_a_tool_loop_stays_whole_however_many_texts_its_calls_have(rec, http, form):
    chat = form().say(QUESTION)
    send(http, *chat.ask(*[[f"row {call}.{row}" for row in range(30)] for call in range(12)]))
    send(http, *chat.give_results().ask())
    assert turns(rec) == ["1", "1"]


def test_an_answer_may_outlast_its_session(rec, server):
    chat = NamedChat().say(QUESTION)
    with rec.tap(), httpx2.Client(base_url=server.url) as http:
        with rec.session():
            for _ in range(2):
                path, body, reply = chat.give_results().ask("a")
                server.reply(reply)
                answer = http.send(http.build_request("POST", path, json=body), stream=True)
                if len(server.requests) == 1:
                    answer.read()
        answer.read()
    assert (turns(rec), rec.stats().errors) == (["1", "1"], 0)


def test_a_loop_that_began_in_another_process_is_not_given_to_its_twin(rec, http):
    here, elsewhere = Chat().say("yes"), Chat().say("yes")
    send(http, *here.ask("a"))
    elsewhere.ask("b")
    send(http, *elsewhere.give_results().ask())
    assert turns(rec) == ["1", "2"]


@pytest.mark.parametrize("in_another_task", [False, True])
def test_a_loop_that_comes_without_its_prompt_is_not_in_someone_elses_turn(
    rec, http, in_another_task
):
    send(http, *Responses().say("here").ask("a"))
    elsewhere = Responses().say("elsewhere")
    elsewhere.ask("b")
    context = contextvars.Context() if in_another_task else contextvars.copy_context()
    for tasks in (["c"], []):
        context.run(send, http, *elsewhere.give_results().ask(*tasks))
    assert turns(rec) == ["1", "2", "2"]
    assert prompts(rec) == ["here", None]


def test_a_responses_id_leads_back_from_a_url_and_an_items_from_a_reference(rec, http):
    item = {"type": "reasoning", "id": "rs_12345678"}
    done = {"id": "resp_1", "status": "completed", "output": [item]}
    reply = sse({"type": "response.completed", "response": done})
    send(http, *Responses().say("first").ask()[:2], reply)
    for path in ("/v1/responses/resp_1?stream=true", None):
        send(http, *Chat().say("meanwhile").ask())
        if path:
            http.get(path, extensions={"reply": (200, "text/event-stream", reply)})
    reference = {"type": "item_reference", "id": item["id"]}
    send(http, "/v1/responses", {"model": "m", "stream": True, "input": [reference]}, reply)
    assert turns(rec) == ["1", "2", "1", "3", "1"]


def test_a_continuation_token_leads_back(rec, http):
    path, body, reply = Gemini().say("Write a book").ask()
    for token in ("AAAA", "BBBB"):
        stop = {"finishReason": "CONTINUATION", "continuationToken": token}
        send(http, path, body, sse({"candidates": [stop]}))
    for token in ("BBBB", "AAAA"):
        send(http, path, body | {"continuationToken": token}, reply)
    assert turns(rec) == ["1", "2", "2", "1"]


def test_logged_prompts_that_overlap_get_their_own_calls(rec, http):
    chats = {text: Chat().say(text) for text in ("first", "second")}
    for text in chats:
        structlog.get_logger().info("turn.user_message", message=text)
    for chat in chats.values():
        send(http, *chat.ask("a"))
    for chat in chats.values():
        send(http, *chat.give_results().ask())
    assert turns(rec) == ["1", "2", "1", "2"]


def test_in_a_named_session_a_logged_answer_to_a_question_takes_the_loop_over(rec, http):
    chat = Chat().say("Delete it")
    with rec.session("s") as session:
        session.user_message("Delete it")
        send(http, *chat.ask("rm"))
        session.user_message("yes")
        send(http, *chat.give_results().ask())
    assert turns(rec) == ["1", "2"]


@pytest.mark.slow
def test_ten_thousand_conversations_can_wait_at_once(log_path):
    def ask(number, *results):
        call = {"type": "tool_use", "id": f"toolu_{number:05}", "name": "run", "input": {}}
        messages = [{"role": "user", "content": "yes"}]
        for text in results:
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
            messages += [
                {"role": "assistant", "content": [call]},
                {"role": "user", "content": [result]},
            ]
        reply = json.dumps({"type": "message", "content": [call], "stop_reason": "tool_use"})
        extensions = {"reply": (200, "application/json", reply)}
        body = {"model": "m", "messages": messages}
        http.send(httpx2.Request("POST", url, json=body, extensions=extensions))

    url = httpx2.URL("http://127.0.0.1:9/v1/messages")  # parsing it is a third of httpx's work
    with sselog.Recorder(log_path, requests="none") as rec, client_of(httpx2.Client) as http:
        rec.tap(http)
        for number in range(10_000):
            ask(number)
        for number in range(0, 10_000, 100):
            ask(number, "done")
        assert rec.flush(60)
    found = re.findall(rb'"sselog.stream_start".*"turn_id":"(\d+)"', log_path.read_bytes())
    assert list(map(int, found)) == [*range(1, 10_001), *range(1, 10_001, 100)]


def test_past_the_limit_conversations_are_let_go_and_waiting_ones_last(rec, http, monkeypatch):
    def remembered():
        assert rec.flush()
        gc.collect()
        return sum(type(each) is conversations.Conversation for each in gc.get_objects())

    monkeypatch.setattr(conversations, "MOST", 8)
    monkeypatch.setattr(conversations, "MOST_WAITING", 4)
    before, waiting = remembered(), Chat().say(QUESTION)
    send(http, *waiting.ask("a"))
    for number in range(30):
        send(http, *Chat().say(f"question {number}").ask())
    send(http, *waiting.give_results().ask())
    assert turns(rec)[-1] == "1"
    for number in range(30):
        send(http, *Chat().say(f"task {number}").ask("a"))
    assert remembered() - before <= 8


def test_a_long_loop_can_be_taken_up_again_fifteen_steps_back(rec, http):
    chat = Responses().say(QUESTION)
    steps = [chat.give_results().ask(f"step {number}") for number in range(40)]
    for step in [*steps, steps[-16]]:
        send(http, *step)
    assert turns(rec) == ["1"] * 41


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("title_first", [False, True])
def test_an_embedding_and_a_title_share_the_turn_of_their_prompt(rec, http, is_named, title_first):
    def answer(question):
        embed(http)
        steps = [
            lambda: send(http, *Chat().say(question).ask()),
            lambda: make_a_title(http, question),
        ]
        for step in reversed(steps) if title_first else steps:
            step()

    if is_named:
        structlog.contextvars.bind_contextvars(sid="s")
    answer(QUESTION)
    answer("And what is that of Chile?")
    assert turns(rec) == ["1"] * 3 + ["2"] * 3
    assert prompts(rec) == [QUESTION, "And what is that of Chile?"]


def test_an_embedding_inside_a_tool_stays_in_its_turn(rec, http):
    chat = Chat().say(QUESTION)
    send(http, *chat.ask("search"))
    embed(http)
    send(http, *chat.give_results().ask())
    assert [(each["turn"], each["purpose"]) for each in starts(rec)] == [
        ("1", "main"),
        ("1", "side"),
        ("1", "main"),
    ]


def test_unstreamed_prompts_that_quote_each_other_are_turns_of_their_own(rec, http):
    for question in (QUESTION, f"Write a short title for: {QUESTION}"):
        make_a_title(http, question)
    assert turns(rec) == ["1", "2"]


def test_the_calls_of_one_served_request_are_one_turn(rec, http):
    app = FastAPI()
    app.add_middleware(sselog.ASGIMiddleware, recorder=rec)

    @app.get("/ask")
    def ask():
        make_a_title(http, "anything")
        send(http, *Chat().say(QUESTION).ask())
        embed(http)
        make_a_title(http, "something else")

    TestClient(app).get("/ask")
    assert prompts(rec) == [QUESTION]


def test_a_block_names_a_sub_agent_and_blocks_nest(rec):
    async def research(topic):
        async with rec.agent(topic):
            await send(client, *Chat().say(f"Tell me about {topic}").ask(), topic)
            with rec.agent("checker"):
                await send(client, *Chat().say("Is it true?").ask(), f"{topic} checker")

    async def orchestrate(prompt):
        await send(client, *Chat().say(prompt).ask(), prompt)
        await asyncio.gather(research(f"{prompt}1"), research(f"{prompt}2"))

    async def main():
        await asyncio.gather(orchestrate("a"), orchestrate("b"))

    client = client_of(httpx2.AsyncClient)
    rec.tap()
    asyncio.run(main())
    found = {start["headers"]["x-request-id"]: start for start in starts(rec)}
    assert prompts(rec) == ["a", "b"]
    for topic in ("a1", "a2", "b1", "b2"):
        agent, checker = found[topic], found[f"{topic} checker"]
        assert agent["turn"] == checker["turn"] == found[topic[0]]["turn"]
        assert (agent["agent"]["name"], agent["agent"]["parent"]) == (topic, None)
        assert checker["agent"]["parent"] == agent["agent"]["id"]


def test_a_tool_call_that_is_open_has_sub_agents_and_one_that_is_answered_has_none(rec, http):
    chat = Chat().say("Plan a trip")
    send(http, *chat.ask("hotels in Lima", "flights"))
    ids = [call_id for call_id, _ in chat.calls]
    send(http, *Chat().say("flights").ask())
    send(http, *Chat().say("Please find hotels in Lima, and be brief").ask())
    send(http, *chat.give_results().ask())
    send(http, *Chat().say("flights").ask())
    assert prompts(rec) == ["Plan a trip", "flights"]
    agents = [start["agent"] for start in starts(rec)[1:3]]
    assert [(each["name"], each["tool_call"]) for each in agents] == [
        ("delegate", ids[1]),
        ("delegate", ids[0]),
    ]


def test_someone_else_who_asks_what_a_tool_searches_for_is_no_sub_agent(rec, http):
    for _ in range(2):
        send(http, *Chat().say(QUESTION).ask(QUESTION))
    send(http, *Chat(tools=[{"name": "other"}]).say(QUESTION).ask())
    assert [(each["turn"], each["purpose"]) for each in starts(rec)] == [
        ("1", "main"),
        ("2", "main"),
        ("2", "sub-agent"),
    ]


def whole(http, text, system="Be brief", history=()):
    messages = [{"role": "system", "content": system}, *history, {"role": "user", "content": text}]
    send(http, "/v1/chat/completions", {"model": "gpt-4o-mini", "messages": messages}, WHOLE)


def log_prompt(text, **bound):
    structlog.contextvars.bind_contextvars(**bound)
    structlog.get_logger().info("turn.user_message", message=text)


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_reply_that_a_tool_call_offered_is_a_prompt(rec, http, is_logged):
    chat = Chat().say("Tell me about Peru")
    if is_logged:
        log_prompt("Tell me about Peru")
    send(http, *chat.ask("What is its capital?"))
    if is_logged:
        log_prompt("What is its capital?")
    send(http, *(Chat() if is_logged else chat).say("What is its capital?").ask())
    assert [(each["turn"], each["purpose"]) for each in starts(rec)] == [
        ("1", "main"),
        ("2", "main"),
    ]


def test_a_prompt_that_is_logged_again_after_a_failure_is_no_retry(rec, http):
    for status in (500, 200):
        log_prompt("hello")
        send(http, *Chat().say("hello").ask(), "", status)
    assert [(each["turn"], each["attempt"]) for each in starts(rec)] == [("1", 1), ("2", 1)]


def test_each_task_keeps_the_prompt_that_it_logged(rec, http):
    async def person(name):
        log_prompt("Where is my order?", user=name)
        for call in (embed, lambda http: whole(http, "A template of other words")):
            await asyncio.sleep(0)
            call(http)

    async def both():
        await asyncio.gather(person("ada"), person("bob"))

    asyncio.run(both())
    assert {(each["context"]["user"], each["turn"]) for each in starts(rec)} == {
        ("ada", "1"),
        ("bob", "2"),
    }


def test_a_worker_that_serves_one_prompt_after_another_follows_them(rec, http):
    with ThreadPoolExecutor(1) as pool:
        log_prompt("continue")
        inherited = contextvars.copy_context()
        for text in ("second", "third"):
            pool.submit(send, http, *Chat().say("A template").ask("final answer")).result()
            log_prompt(text)
        inherited.run(send, http, *Chat().say("continue the template").ask())
        inherited.run(send, http, *Chat().say("Another template").ask())
    assert turns(rec) == ["1", "2", "1", "3"]


@pytest.mark.parametrize(
    "aside",
    [
        embed,
        lambda http: make_a_title(http, "hello"),
        lambda http: whole(http, "Extract the facts"),
    ],
)
def test_an_unstreamed_call_does_not_take_the_programs_events_from_a_streamed_turn(
    rec, http, aside
):
    with rec.session("s") as session:
        send(http, *Chat().say("hello").ask())
        aside(http)
        session.emit("turn.feedback")
    assert written(rec, "turn.feedback")[0]["metadata"]["turn_id"] == "1"


def test_a_guard_a_rewrite_and_a_summary_in_a_tool_open_no_turn(rec, http):
    chat = Chat(tools=[{"name": "fetch"}])
    for question in (QUESTION, "And how large is it?"):
        whole(http, question, "Rewrite it as a search", chat.history)
        send(http, *chat.say(question).ask("url"))
        whole(http, "Condense this page")
        send(http, *chat.give_results().ask())
        whole(http, question, "Give it a title")
    assert turns(rec) == ["1"] * 5 + ["2"] * 5
    assert len(written(rec, "turn.user_message")) == 2


def test_the_same_prompt_streamed_and_unstreamed_is_two_turns(rec, http):
    for stream in (False, True, False):
        path, body, reply = Chat(stream=stream).say(QUESTION).ask()
        send(http, path, body, reply if stream else WHOLE)
    assert turns(rec) == ["1", "2", "3"]


def test_another_users_job_on_the_same_thread_starts_afresh(rec, http):
    for user in ("ada", "bob"):
        structlog.contextvars.bind_contextvars(user=user)
        with rec.agent("router"):
            send(http, *Chat().say(f"I am {user}").ask())
        send(http, *Chat().say(f"I am {user}").ask())
        embed(http)
    found = [(each["context"]["user"], each["turn"]) for each in starts(rec)]
    assert found == [("ada", "1")] * 2 + [("ada", "2")] + [("bob", "3")] * 2 + [("bob", "4")]


def test_answers_that_become_the_next_prompt_nest_only_so_deep(rec, http):
    for number in range(12):
        send(http, *Chat().say(f"draft {number}").ask(f"draft {number + 1}"))
    assert turns(rec) == ["1"] * 9 + ["2"] * 3


@pytest.mark.slow
def test_a_long_row_of_unanswered_tool_calls_is_recorded_whole(rec, http):
    send(http, *Chat().say(QUESTION).ask())
    with rec.agent("grader"):
        for number in range(1100):
            send(http, *Chat().say(f"Grade essay {number}").ask("pass"))
    assert (turns(rec), rec.stats().errors) == (["1"] * 1101, 0)


@pytest.mark.parametrize(
    ("form", "forcing"),
    [
        (Chat, {"tools": [{}, {}], "tool_choice": {"type": "function", "function": {"name": "f"}}}),
        (Chat, {"tools": [{}], "tool_choice": "required"}),
        (Responses, {"tools": [{}, {}], "tool_choice": {"type": "function", "name": "f"}}),
        (Messages, {"tools": [{}, {}], "tool_choice": {"type": "tool", "name": "f"}}),
        (Messages, {"tools": [{}], "tool_choice": {"type": "any"}}),
        (
            Gemini,
            {
                "tools": [{"functionDeclarations": [{}]}],
                "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
            },
        ),
    ],
)
def test_a_tool_that_is_only_the_form_of_an_answer_hides_no_later_prompt(rec, http, form, forcing):
    send(http, *form(**forcing).say("Extract the name").ask("Ada"))
    whole(http, "Write a poem")
    assert prompts(rec) == ["Extract the name", "Write a poem"]


@pytest.mark.parametrize("is_embedding", [False, True])
def test_such_a_tool_takes_in_no_other_users_call(rec, http, is_embedding):
    structlog.contextvars.bind_contextvars(user="ada")
    send(http, *Chat(tools=[{}], tool_choice="required").say("Extract the name").ask("Ada"))
    structlog.contextvars.bind_contextvars(user="bob")
    if is_embedding:
        embed(http)
    else:
        with rec.agent("router"):
            whole(http, QUESTION)
    assert turns(rec) == ["1", "2"]


def test_a_tool_that_the_model_chose_keeps_its_side_calls_for_an_hour(rec, http, monkeypatch):
    send(http, *Chat(tools=[{}, {}], tool_choice="required").say(QUESTION).ask("url"))
    whole(http, "Condense this page")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    whole(http, "Write a poem")
    assert prompts(rec) == [QUESTION, "Write a poem"]


def test_a_title_may_have_a_short_prompt_inside_its_own_words_too(rec, http):
    send(http, *Chat().say("hi").ask())
    whole(http, "Give this chat a title: hi")
    whole(http, "Give this thing a name")
    assert turns(rec) == ["1", "1", "2"]


def test_a_name_in_a_tools_arguments_is_text(log_path):
    call = {"id": "call_12345", "function": {"name": "ask", "arguments": ""}}
    call["function"]["arguments"] = json.dumps({"agent": "Lovelace", "task": "Count"})
    reply = chat_chunk(delta={"tool_calls": [call]}, finish="tool_calls")
    for content, name in (("none", "ask"), ("full", "Lovelace")):
        with sselog.Recorder(log_path, content=content) as rec, client_of(httpx2.Client) as http:
            rec.tap()
            send(http, *Chat().say("Hi").ask()[:2], reply)
            send(http, *Chat().say("Count").ask())
            assert starts(rec)[-1]["agent"]["name"] == name


def test_an_answer_that_the_program_asks_for_again_is_still_the_main_one(rec, http):
    log_prompt(QUESTION)
    chat = Chat().say(QUESTION)
    send(http, *chat.ask())
    send(http, *chat.say("That is not valid JSON. Try again.").ask(), "", 500)
    assert rec.flush()
    (turn,) = sselog.turns(rec.settings.path)
    assert (turn.outcome, [each.purpose for each in turn.streams]) == ("error", ["main", "main"])


def test_the_wait_runs_to_the_first_text_and_not_to_the_reasoning(rec):
    def chunks():
        yield chat_chunk(delta={"reasoning": "Hm"})
        time.sleep(0.05)
        yield chat_chunk("Lima", "stop")

    log_prompt(QUESTION)
    list(rec.stream(chunks()))
    assert rec.flush()
    (turn,) = sselog.turns(rec.settings.path)
    assert turn.wait_ms >= turn.first_token_ms + 45


def test_a_check_ahead_of_the_next_persons_prompt_is_not_in_the_last_ones_turn(rec, http):
    for user in ("ada", "bob", "cy"):
        structlog.contextvars.bind_contextvars(user=user)
        if user != "ada":
            whole(http, f"Is the question of {user} safe?")
        log_prompt(f"I am {user}")
        send(http, *Chat().say(f"I am {user}").ask())
    found = [(each["context"]["user"], each["turn"]) for each in starts(rec)]
    assert found == [("ada", "1"), *[("bob", "2")] * 2, *[("cy", "3")] * 2]


def test_long_logged_prompts_that_differ_only_at_the_end_get_their_own_calls(rec, http):
    texts = ["x" * 10_000 + end for end in "ab"]
    for text in texts:
        log_prompt(text)
    for text in texts:
        send(http, *Chat().say(text).ask())
    assert [(each["turn"], each["purpose"]) for each in starts(rec)] == [
        ("1", "main"),
        ("2", "main"),
    ]


def test_a_thread_that_loses_the_session_is_warned_of_once(rec, http, capsys):
    with rec.session("s"):
        for _ in range(2):
            thread = threading.Thread(target=send, args=(http, *Chat().say("b").ask()))
            thread.start()
            thread.join()
    assert rec.flush()
    assert capsys.readouterr().err.count("named no session") == 1


def test_a_pools_job_is_its_submitters_work_and_keeps_its_own_context(rec, http, capsys):
    def job(text):
        send(http, *Chat().say(text).ask())
        structlog.get_logger().info("turn.note", about=text)
        return structlog.contextvars.get_contextvars()

    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as outer:
        for user in ("ann", "bob"):
            with rec.session(user), structlog.contextvars.bound_contextvars(user_id=user):
                assert pool.submit(job, f"{user} asks").result() == {}
                outer.submit(lambda: pool.submit(job, "Nested").result()).result()
        assert rec.flush()
        assert capsys.readouterr().err == ""
        pool.submit(job, "Nobody asks").result()
    assert rec.flush()
    turns = sselog.turns(rec.settings.path)
    assert [(turn.sid, turn.prompt, turn.tags) for turn in turns[:4]] == [
        (user, prompt, {"user_id": user})
        for user in ("ann", "bob")
        for prompt in (f"{user} asks", "Nested")
    ]
    assert (turns[4].prompt, turns[4].tags) == ("Nobody asks", {})
    assert [each["sid"] for each in written(rec, "turn.note")[:4]] == ["ann", "ann", "bob", "bob"]


def stored_tags(rec):
    return [(r["metadata"]["turn_id"], payload(r)["tags"]) for r in written(rec, "sselog.tags")]


def test_tags_that_no_other_record_shows_are_written_once_in_each_turn(rec, http):
    plan, user = enum.Enum("Plan", {"PRO": "pro"}).PRO, uuid.uuid4()
    tags = {"user_id": 42, "plan": plan, "trial": False, "none": None}
    stored = {"user_id": "42", "plan": "pro", "trial": "false"}
    with rec.session("s", tags=tags) as session, structlog.contextvars.bound_contextvars(who=user):
        session.user_message("Hi")
        for _ in range(2):
            metadata = {"user_id": "other", "team": "red", "nested": {}}
            send(http, *Chat(user="ada", metadata=metadata).say("Hi").ask())
        session.emit("turn.step", turn_id="x")
    assert stored_tags(rec) == [
        ("1", stored | {"who": str(user)}),
        ("1", {"user": "ada", "team": "red"}),
        ("x", stored),
    ]


def test_without_text_only_the_tags_that_are_named_are_kept_and_still_redacted(log_path):
    settings = {"content": "none", "tag_keys": ["user", "team", "plan"], "redact": True}
    with sselog.install(log_path, **settings) as rec, rec.tap(), client_of(httpx2.Client) as http:
        with rec.session("s", tags={"team": "red", "name": "Lovelace"}), rec.agent("A Lovelace"):
            structlog.get_logger().info("turn.user_message", message="Hi", plan="pro")
            send(http, *Chat(user="ada@example.com").say("Hi").ask())
        assert stored_tags(rec) == [
            ("1", {"team": "red", "plan": "pro"}),
            ("1", {"user": "[redacted:email]"}),
        ]
    assert "Lovelace" not in log_path.read_text()


def test_tags_that_are_no_mapping_are_warned_of(rec, capsys):
    rec.session("s", tags="user_id=42").user_message("Hi")
    assert stored_tags(rec) == []
    assert "tags must be a mapping" in capsys.readouterr().err
