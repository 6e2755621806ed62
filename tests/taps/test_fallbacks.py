"""A prompt that goes to another model after a failure."""

import contextlib
import contextvars
import itertools
import re

import httpx2
import pytest
import structlog

import sselog
from support.chats import FORMS, Chat, Gemini, Messages, Responses, client_of, send
from support.turns import QUESTION, WHOLE, embed, prompts, turns


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def test_each_task_of_a_session_falls_back_in_its_own_turn(rec, http):
    with rec.session("s"):
        tasks = {text: contextvars.copy_context() for text in ("Peru?", "Chile?", "Cuba?")}
        for model, status in (("first", 503), ("second", 200)):
            for text, task in tasks.items():
                task.run(send, http, *Chat(model).say(text).ask(), status=status)
    assert turns(rec) == ["1", "2", "3"] * 2


def test_a_second_pass_over_the_prompts_is_no_fallback(rec, http):
    with rec.session("s"):
        for model, text in itertools.product(("first", "second"), ("Peru?", "Chile?")):
            fails = (model, text) == ("first", "Peru?")
            send(http, *Chat(model).say(text).ask(), status=500 if fails else 200)
    assert prompts(rec) == ["Peru?", "Chile?"] * 2


def test_a_title_between_a_failure_and_its_fallback_does_not_part_them(rec, http):
    title = Chat("small", stream=False)
    title.history.append({"role": "system", "content": "Name this chat."})
    with rec.session("s"):
        send(http, *Chat("first").say(QUESTION).ask(), status=503)
        contextvars.copy_context().run(send, http, *title.say(QUESTION).ask()[:2], WHOLE)
        send(http, *Chat("second").say(QUESTION).ask())
    assert turns(rec) == ["1"] * 3


def test_an_embedding_between_a_failure_and_its_fallback_does_not_part_them(rec, http):
    with rec.session("s"):
        for model, status in (("first", 503), ("second", 200)):
            embed(http)
            send(http, *Chat(model).say(QUESTION).ask(), status=status)
    assert turns(rec)[1::2] == ["1", "1"]


def test_each_task_falls_back_with_a_shorter_history(rec, http):
    with rec.session("s"):
        tasks = {text: contextvars.copy_context() for text in ("Peru?", "Chile?")}
        for text, task in tasks.items():
            (chat := Chat("first").say(f"Before {text}")).ask()
            task.run(send, http, *chat.say(text).ask(), status=400)
        for text, task in tasks.items():
            task.run(send, http, *Chat("second").say(text).ask())
    assert turns(rec) == ["1", "2"] * 2


def test_a_chain_of_fallbacks_in_child_tasks_is_one_turn(rec, http):
    send(http, *Chat("first").say(QUESTION).ask(), status=503)
    for model, status in (("second", 503), ("third", 200)):
        contextvars.copy_context().run(send, http, *Chat(model).say(QUESTION).ask(), status=status)
    assert turns(rec) == ["1"] * 3


@pytest.mark.parametrize(("form", "is_named"), [(Chat, True), (Chat, False), (Messages, True)])
def test_the_words_of_a_failed_prompt_later_in_the_chat_are_a_new_prompt(rec, http, form, is_named):
    with rec.session("s") if is_named else contextlib.nullcontext():
        send(http, *form("first").say("go on").ask(), status=503)
        chat = form("second")
        for text in ("in French", "go on"):
            contextvars.copy_context().run(send, http, *chat.say(text).ask())
    assert prompts(rec) == ["go on", "in French", "go on"]


@pytest.mark.parametrize(("tools", "calls"), [([], []), ([{"name": "delegate"}], ["Peru"])])
def test_a_title_does_not_make_up_for_a_failure(rec, http, tools, calls):
    send(http, *Chat("first", tools=tools).say(QUESTION).ask(), status=503)
    title = Chat("small", tools=tools)
    title.history.append({"role": "system", "content": "Name this chat."})
    send(http, *title.say(QUESTION).ask(*calls))
    assert prompts(rec) == [QUESTION]
    assert sselog.turns(rec.settings.path)[0].outcome == "error"


@pytest.mark.parametrize("form", [Messages, Responses, Gemini])
def test_a_brief_answer_with_tools_from_another_provider_makes_up_for_a_failure(
    rec, http, form, tmp_path
):
    tools = [{"name": "delegate"}]
    send(http, *Chat("first", tools=tools).say(QUESTION).ask(), status=503)
    send(http, *form("second", tools=tools).say(QUESTION).ask())
    assert prompts(rec) == [QUESTION]
    assert sselog.turns(rec.settings.path)[0].outcome == "complete"
    older = tmp_path / "older.jsonl"
    older.write_text(rec.settings.path.read_text().replace("first_text_ms", "something_else"))
    assert sselog.turns(older)[0].outcome == "complete"


@pytest.mark.parametrize("form", FORMS)
def test_a_fallback_to_other_models_is_in_the_turn_of_the_call_that_failed(rec, http, form):
    for model in ("first", "second"):
        send(http, *Chat(model).say(QUESTION).ask(), status=503)
    chat = form("third").say(QUESTION)
    send(http, *chat.ask("a"))
    path, body, reply = chat.give_results().ask()
    longer_than_a_title = re.sub(rb'(put_tokens|candidatesTokenCount)":1\b', rb'\1":99', reply)
    send(http, path, body, longer_than_a_title)
    send(http, *Chat("fourth").say(QUESTION).ask())
    assert turns(rec) == ["1", "1", "1", "1", "2"]
    turn = sselog.turns(rec.settings.path)[0]
    assert (turn.outcome, turn.failed_calls, turn.prompt) == ("complete", 2, QUESTION)


@pytest.mark.parametrize(("user", "text"), [("bob", QUESTION), ("ann", "Something else")])
def test_another_persons_prompt_or_other_words_are_no_fallback(rec, http, user, text):
    with structlog.contextvars.bound_contextvars(user="ann"):
        send(http, *Chat("first").say(QUESTION).ask(), status=503)
    with structlog.contextvars.bound_contextvars(user=user):
        send(http, *Chat("second").say(text).ask())
    assert turns(rec) == ["1", "2"]
