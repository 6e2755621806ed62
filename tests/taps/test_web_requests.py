"""A web request is a turn, with the person's words and the answer that they got."""

import asyncio
import contextvars
import json
import socket
import time
from pathlib import Path

import httpx2
import pytest
from fastapi import BackgroundTasks, FastAPI, HTTPException
from fastapi.testclient import TestClient
from structlog.contextvars import bind_contextvars, bound_contextvars

import sselog
from support import run_python
from support.chats import Chat, Messages, client_of, send
from support.cli import invoke
from support.servers import DONE, chat_chunk
from support.turns import QUESTION, VECTORS, prompts, starts, turns

PATH = "/v1/chat/completions"
ANSWER = "Lima, on the coast. " * 6


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def ask(http, system, text, reply, *, model="gpt-4o-mini", stream=False, history=(), **more):
    """Each word of the reply is a token, and no reply is an HTTP error."""
    messages = [{"role": "system", "content": system}, *history, {"role": "user", "content": text}]
    usage = {"prompt_tokens": 10, "completion_tokens": len(reply.split())}
    choice = {"message": {"content": reply}, "finish_reason": "stop"}
    whole = {"object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
    chunks = chat_chunk(reply, model=model) + chat_chunk(None, "stop", usage=usage, model=model)
    body = {"model": model, "stream": stream, "messages": messages, **more}
    return send(http, PATH, body, chunks + DONE if stream else whole, status=200 if reply else 529)


def exchange(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def backend(http, question, *, stream=True, answer=ANSWER, title="Peru", history=()):
    ask(http, "Is this safe?", f"Message to check: {question}", '{"safe": true}')
    ask(http, "Rewrite it as a search.", f"Question: {question}\nQuery:", "capital peru")
    send(http, "/v1/embeddings", {"model": "text-embedding-3-small", "input": "capital"}, VECTORS)
    wrapped = f"Context:\nLima is large.\nIt is old.\n\nQuestion: {question}"
    ask(http, "Answer.", wrapped, answer, model="gpt-4o", stream=stream, history=history)
    ask(http, "Write a title.", f"A chat that begins: {question}", title)


def shown(rec):
    assert rec.flush()
    lines = invoke(f"show --log {rec.settings.path} --since 1d --json").stdout.splitlines()
    return list(map(json.loads, lines))


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("key", ["request_id", "correlation_id"])
def test_each_request_has_the_persons_words_and_the_outcome_that_they_got(rec, http, key, stream):
    questions = [QUESTION, "Two lines,\nand: a colon?", QUESTION, QUESTION]
    faults = [{}, {"title": ""}, {"answer": ""}, {"answer": "Lima."}]
    for number, (question, fault) in enumerate(zip(questions, faults, strict=True)):
        with bound_contextvars(**{key: number}):
            backend(http, question, stream=stream, **fault)
    assert pick(shown(rec), "prompt", "outcome", "text", "model", "placed_by", "streams") == [
        (questions[0], "complete", ANSWER, "gpt-4o", "request", 5),
        (questions[1], "complete", ANSWER, "gpt-4o", "request", 5),
        (QUESTION, "error", "", "gpt-4o", "request", 5),
        (QUESTION, "complete", "Lima.", "gpt-4o", "request", 5),
    ]
    invoke(f"verify --log {rec.settings.path}")


def test_requests_that_overlap_with_equal_words_stay_apart(rec, http):
    tasks = [contextvars.copy_context() for _ in range(3)]
    for number, task in enumerate(tasks):
        task.run(bind_contextvars, request_id=number)
    for reply in ("safe", "", ANSWER):
        for task in tasks:
            task.run(ask, http, reply[:4], QUESTION, reply)
    assert turns(rec) == ["1", "2", "3"] * 3


def test_a_search_shows_the_words_that_one_call_has_wrapped(rec, http):
    with bound_contextvars(request_id=1):
        send(http, "/v1/embeddings", {"model": "e", "input": [QUESTION]}, VECTORS)
        ask(http, "Answer.", f"Lima is large. {QUESTION} Be brief.", ANSWER, stream=True)
    assert (turns(rec), prompts(rec)) == (["1", "1"], [QUESTION])


@pytest.mark.parametrize("complaint", ["That is not valid. Try again.", "name: required"])
def test_a_re_ask_is_in_its_turn_and_replaces_the_answer(rec, http, complaint):
    with bound_contextvars(request_id=1):
        ask(http, "Extract.", QUESTION, "{}")
        ask(http, "Extract.", complaint, '{"name": "Lima"}', history=exchange(QUESTION, "{}"))
    assert pick(shown(rec), "prompt", "text") == [(QUESTION, '{"name": "Lima"}')]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("turn_key", "expected"), [(None, "123"), ("request_id", "111")])
def test_a_chat_inside_one_request_has_a_turn_for_each_message(
    log_path, turn_key, expected, stream
):
    with sselog.install(log_path, turn_key=turn_key) as rec, client_of(httpx2.Client) as http:
        rec.tap()
        history = []
        with bound_contextvars(request_id="one socket"):
            for question in ("Hello", "yes", "yes"):
                ask(http, "Chat.", question, ANSWER, stream=stream, history=history)
                history += exchange(question, ANSWER)
        assert turns(rec) == list(expected)


def test_such_a_chat_keeps_each_messages_side_work(rec, http, monkeypatch):
    history, questions = [], [QUESTION, "And of Chile?"]
    with bound_contextvars(request_id="one socket"):
        for question in questions:
            backend(http, question, history=history)
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 5)
            history += exchange(question, ANSWER)
    assert (turns(rec), prompts(rec)) == (["1"] * 5 + ["2"] * 5, questions)


def test_such_a_chat_without_history_is_parted_by_its_pauses(rec, http, monkeypatch):
    with bound_contextvars(request_id="one socket"):
        for question in ("One part", "Another part"):
            ask(http, "Chat.", question, ANSWER, stream=True)
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 5)
        ask(http, "Chat.", "A new message", ANSWER, stream=True)
    assert turns(rec) == ["1", "1", "2"]


def test_a_tool_loop_may_go_on_in_the_next_request_but_a_message_sent_again_is_new(rec, http):
    chat, again = Chat().say(QUESTION), Chat().say("Hello").ask()
    with rec.session("s"):
        for number, step in enumerate([lambda: chat.ask("a"), lambda: chat.give_results().ask()]):
            with bound_contextvars(request_id=number):
                send(http, *step())
        for number, status in ((2, 500), (3, 200)):
            with bound_contextvars(request_id=number):
                send(http, *again, status=status)
    assert turns(rec) == ["1", "1", "2", "3"]


def test_a_prompt_that_is_logged_after_its_check_takes_the_requests_turn(rec, http):
    with rec.session("s") as session:
        for number, question in enumerate([QUESTION, "And of Chile?"]):
            with bound_contextvars(request_id=number):
                ask(http, "Is this safe?", f"Check {number}", "safe")
                session.user_message(question)
                ask(http, "Answer.", question, ANSWER)
    assert turns(rec) == ["1", "1", "2", "2"]
    assert pick(shown(rec), "prompt", "placed_by") == [
        (QUESTION, "logged"),
        ("And of Chile?", "logged"),
    ]


@pytest.mark.parametrize(("turn_key", "count"), [("job", 1), ("a,job", 1), ("off", 2), (None, 2)])
def test_the_setting_names_the_key(log_path, turn_key, count):
    bound = {"job": 1} | ({"request_id": 1} if turn_key == "off" else {})
    with sselog.install(log_path, turn_key=turn_key) as rec, client_of(httpx2.Client) as http:
        with rec.tap(), bound_contextvars(**bound):
            ask(http, "Plan.", "One", ANSWER)
            ask(http, "Write.", "Two", ANSWER)
        assert len(prompts(rec)) == count


def test_a_request_that_fails_after_its_last_call_is_not_complete(rec, http):
    app = FastAPI()
    app.add_middleware(sselog.ASGIMiddleware)

    @app.get("/{how}")
    def endpoint(how: str, later: BackgroundTasks):
        backend(http, QUESTION, stream=False)
        if how == "crash":
            raise KeyError("no such chat")
        if how == "refuse":
            raise HTTPException(503)
        later.add_task(lambda: 1 / 0)

    for how in ("crash", "refuse", "answer"):
        TestClient(app, raise_server_exceptions=False).get(f"/{how}")
    assert pick(shown(rec), "prompt", "outcome", "error") == [
        (QUESTION, "error", "KeyError: 'no such chat'"),
        (QUESTION, "error", "HTTP 503"),
        (QUESTION, "complete", None),
    ]


def test_a_side_block_is_never_the_answer_and_stays_with_its_prompt(rec, http):
    for question in (QUESTION, "And of Chile?"):
        with rec.side("guard"):
            ask(http, "Think it over.", question, ANSWER * 2, stream=True)
        ask(http, "Answer.", question, "Lima")
        with rec.side("memory"):
            ask(http, "Remember.", "Lima", ANSWER, stream=True)
    assert turns(rec) == ["1"] * 3 + ["2"] * 3
    rows = shown(rec)
    assert pick(rows, "prompt", "text") == [(QUESTION, "Lima"), ("And of Chile?", "Lima")]
    assert pick(rows[0]["side_calls"], "name") == [("guard",), ("memory",)]


def test_each_call_says_which_rule_placed_it_and_readers_say_when_they_guessed(rec, http):
    chat, log = Chat().say("Plan a trip"), rec.settings.path
    send(http, *chat.ask("Find a hotel"))
    send(http, *Chat().say("Find a hotel").ask())
    send(http, *chat.give_results().ask())
    assert rec.flush()
    assert "guessed" not in "".join(
        invoke(f"turns --log {log}")[1:] + invoke(f"show --log {log}")[1:]
    )
    ask(http, "Answer.", QUESTION, ANSWER, stream=True)
    ask(http, "Be brief.", f"Write a short title for: {QUESTION}", "Peru")
    rules = [start["placed_by"] for start in starts(rec)]
    assert rules == ["prompt", "history", "history", "prompt", "guess"]
    assert pick(shown(rec), "placed_by") == [("prompt",), ("guess",)]
    assert "guessed" in invoke(f"show --log {log}").stdout
    assert (
        "1 of 2 turns guessed; to be sure, bind a request_id" in invoke(f"turns --log {log}").stderr
    )


def test_stored_prompts_have_a_turn_each(rec, http):
    for city in ("Lima", "Cusco"):
        body = {"prompt": {"id": "pmpt_1", "variables": {"city": city}}}
        send(http, "/v1/responses", body, {"object": "response", "status": "completed"})
    assert prompts(rec) == [f'[stored prompt pmpt_1] {{"city": "{c}"}}' for c in ("Lima", "Cusco")]


def test_failed_tools_and_sub_agents_are_marked_and_can_be_filtered(rec, http):
    flagged, worded, healthy = Messages().say("flagged"), Chat().say("worded"), Chat().say("agent")
    send(http, *flagged.ask("a"))
    flagged.give_results("No such file").history[-1]["content"][0]["is_error"] = True
    send(http, *flagged.ask())
    send(http, *worded.ask("a"))
    send(http, *worded.give_results("An error occurred while running the tool.").ask())
    send(http, *healthy.ask("Look it up"))
    send(http, *Chat().say("Look it up").ask(), status=500)
    send(http, *healthy.give_results("No error here").ask())
    assert pick(shown(rec), "outcome", "failed_tools", "failed_agents") == [
        ("complete", 1, 0),
        ("complete", 1, 0),
        ("complete", 0, 1),
    ]
    log = rec.settings.path
    assert [turn.prompt for turn in sselog.turns(log, failed="tool")] == ["flagged", "worded"]
    assert [turn.prompt for turn in sselog.turns(log, failed=["agent"])] == ["agent"]
    [row] = map(json.loads, invoke(f"turns --log {log} --by tool --json").stdout.splitlines())
    assert pick([row], "tool", "calls", "errors", "result_bytes") == [("delegate", 3, 2, 66)]


def test_groups_by_several_keys_blame_the_right_model_and_end_with_a_total(rec, http):
    Path(".git").mkdir()  # or a repository around the temporary folder would be the project
    with bound_contextvars(request_id=1):
        ask(http, "Is this safe?", QUESTION, "safe", model="healthy")
        for _ in range(2):
            ask(http, "Answer.", QUESTION, "", model="broken", stream=True)
    assert rec.flush()
    command = f"turns --log {rec.settings.path} --by model --by month --by project --by host"
    rows = list(map(json.loads, invoke(f"{command} --json").stdout.splitlines()))
    assert pick(rows, "model", "retries", "incomplete") == [("healthy", 0, 0), ("broken", 1, 1)]
    about = time.strftime("%Y-%m"), Path.cwd().name, socket.gethostname()
    assert pick(rows, "month", "project", "host") == [about] * 2
    assert invoke(command).stdout.splitlines()[-1].split()[:3] == ["total", "1", "1"]


RATER = """
import sselog, sys
with sselog.Recorder(sys.argv[1]) as rec:
    rec.session("chat").user_message("A turn 1 of another process")
    assert rec.feedback(sys.argv[2], score=-1, comment="Wrong, said Ann")
"""


def test_feedback_reaches_its_turn_from_any_process(rec, http, capsys):
    async def request(number):
        with rec.session("chat") as session, bound_contextvars(request_id=number, user=number):
            before = session.turn_ref
            await asyncio.sleep(0)
            backend(http, f"Question number {number}?")
            assert session.turn_ref == before
            return before

    async def both():
        return await asyncio.gather(request(1), request(2))

    log, (first, second) = rec.settings.path, asyncio.run(both())
    assert rec.flush()
    assert run_python(RATER, log, first).returncode == 0
    assert rec.feedback(second, score=0)
    assert rec.feedback(second, score=True)
    assert not rec.feedback("nonsense", score=1)
    assert not rec.feedback(first, score="good")
    assert "feedback was left out" in capsys.readouterr().err
    assert pick(shown(rec), "score", "turn_ref")[:2] == [(-1, first), (1, second)]
    assert [turn.score for turn in sselog.turns(log)] == [-1, 1, None]
    for name in (first, sselog.turns(log)[0].user_msg_hash):
        assert "feedback · score -1 · Wrong, said Ann" in invoke(f"show {name} --log {log}").stdout
    assert [turn.turn_ref for turn in sselog.turns(log, score="<0")] == [first]
    best = invoke(f"turns --log {log} --sort score -n 1 --json").stdout
    assert json.loads(best)["turn_ref"] == second
    assert json.loads(invoke(f"turns --log {log} --by session --json").stdout)["score"] == 0
    invoke(f"verify --log {log}")
    invoke(f"prune --log {log} --tag user=1")
    assert "said Ann" not in log.read_text()
    assert [turn.score for turn in sselog.turns(log)] == [1, None]


def test_a_check_of_the_answer_is_no_new_message(rec, http):
    with bound_contextvars(request_id=1):
        ask(http, "Is this safe?", QUESTION, "yes")
        ask(http, "Answer.", QUESTION, ANSWER, stream=True)
        ask(http, "Is this safe?", ANSWER, "yes")
    assert pick(shown(rec), "prompt", "text") == [(QUESTION, ANSWER)]


@pytest.mark.parametrize("systems", [("Rewrite it.", "Answer."), ("", "")])
def test_a_rewrite_that_quotes_the_history_is_no_earlier_message(rec, http, systems):
    rewrite = f"Human: Hello\nAssistant: Hi\nNext question: {QUESTION}"
    wrapped = f"Lima is large.\n\nQuestion: {QUESTION}"
    with bound_contextvars(request_id=1):
        ask(http, systems[0], rewrite, "capital peru")
        ask(http, systems[1], wrapped, ANSWER, history=exchange("Hello", "Hi"))
    assert pick(shown(rec), "prompt", "text") == [(QUESTION, ANSWER)]


@pytest.mark.parametrize(
    "check", ["Check\n{}", "Message: {}", "<message>{}</message>", 'Check: "{}"']
)
@pytest.mark.parametrize(
    "words",
    [
        'What is "RAG"',
        '"RAG" means what?',
        "Error: no such file",
        "Hello.\n\nWhere is Lima?",
        "Fix this:\nprint(1",
        "\n".join(f"line {number}" for number in range(300)),
    ],
    ids=["quote last", "quote first", "label", "paragraphs", "heading", "long"],
)
def test_the_persons_words_are_shown_whole(rec, http, check, words):
    with bound_contextvars(request_id=1):
        ask(http, "Is this safe?", check.format(words) + "\n\nReply:", "yes")
        ask(http, "Answer.", f"Lima is large.\n\nQuestion: {words}\n\nReply:", ANSWER, stream=True)
        ask(http, "Write a title.", words[:10], "Peru")
    assert prompts(rec) == [words]


def test_a_title_from_the_start_of_a_message_does_not_cut_it(rec, http):
    with bound_contextvars(request_id=1):
        ask(http, "Is this safe?", f"Message to check: {QUESTION}", '{"safe": false}')
        ask(http, "Write a title.", QUESTION[:14], "Peru")
    assert prompts(rec) == [QUESTION]


@pytest.mark.parametrize(("answer", "outcome"), [(ANSWER, "complete"), ("", "error")])
def test_a_long_rewrite_before_the_search_is_not_the_answer(rec, http, answer, outcome):
    with bound_contextvars(request_id=1):
        ask(http, "Rewrite it as a search.", QUESTION, "capital or city " * 20)
        send(http, "/v1/embeddings", {"model": "e", "input": "capital"}, VECTORS)
        ask(http, "Answer.", f"Lima is large.\n\nQuestion: {QUESTION}", answer, model="gpt-4o")
    assert pick(shown(rec), "text", "model", "outcome") == [(answer, "gpt-4o", outcome)]
