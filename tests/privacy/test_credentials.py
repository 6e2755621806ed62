"""With no setting, no credential reaches the log, and everything else still works."""

import json
import threading
import time
from pathlib import Path

import anthropic
import httpx2
import openai
import pyarrow.parquet
import pytest
import structlog
from hypothesis import given
from hypothesis import strategies as st
from structlog.contextvars import bound_contextvars, merge_contextvars

import sselog
from sselog.credentials import MASK, mask
from sselog.processors import Envelope, JSONLRenderer, UserMessageHash
from support import data, payload, records, wait_until
from support.cli import invoke
from support.keys import ALL_OF_THEM, FORMS, TEXTS, in_parts, leaked, noise
from support.logs import written
from support.servers import anthropic_answer, chat_answer, chat_chunk, closed_port, sse

HARMLESS = [
    'curl -u "$USER:$TOKEN" https://ci.example | sort -u a:bcdef',
    "curl -u user:password https://ci.example",
    'curl -H "Date: $(date -u +%Y-%m-%dT%H:%M:%SZ)" https://ci.example',
    "RUN curl -fsSLO https://ci.example/run && docker run -u node:staff shop",
    "Install curl and then use docker run --user 1000:1000 shop",
    "The default login and password should be changed.",
    "This machine needs login and password before it starts.",
    "ENV TOKEN_FILE /run/secrets/token",
    "The env password setting is read at login or password change.",
    "api_key = os.environ['OPENAI_API_KEY']",
    "client = OpenAI(api_key=api_key, token=token)",
    "DB_PASSWORD=${DB_PASSWORD}",
    "password: str | None = None",
    "OPENAI_API_KEY=your-key-here",
    '{"max_tokens": 1024, "token": "the", "page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"}',
    "pip install sk-learn-extensions-for-everyone",
    "https://user:password@example.com/",
    "Enter your password: it must have eight characters.",
    "mongodb://app:<password>@cluster0.example/shop",
    "AWS_SECRET_VERSION_ID=a1b2c3d4e5f6a7b8c9d0e1f2a3b4",
    "OAUTH_TOKEN_ENDPOINT=https://auth.example/token",
]


def said(log):
    shown = invoke(f"show --log {log} --since 1d --json").stdout
    return [json.loads(line)["text"] for line in shown.splitlines()]


def chat(url, messages, key="none"):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0) as client:
        answer = client.chat.completions.create(model="m", messages=messages, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in answer)


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_masked_alike_in_text_and_in_json(name):
    masked = mask(TEXTS[name])
    assert leaked(masked) == []
    assert masked.startswith(FORMS[name][0].format("\0").partition("\0")[0])
    assert mask(masked) == masked
    assert json.loads(mask(json.dumps([TEXTS[name]]))) == [masked]
    assert json.loads(json.loads(mask(json.dumps(json.dumps(TEXTS[name]))))) == masked


@pytest.mark.parametrize("text", HARMLESS)
def test_code_and_placeholders_stay(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "member",
    ["https://a.example/?q=1,", "u=https%3A%2F%2Fa.example%2Fpage%2F1&", "page=2&token=abc&"],
)
def test_a_long_list_without_spaces_is_read_only_once(member):
    began = time.thread_time()
    mask(member * 5000)
    assert time.thread_time() - began < 3  # it takes a tenth of that


def test_many_commands_in_one_line_are_each_read_only_once():
    began = time.thread_time()
    mask("curl " * 20_000)
    assert time.thread_time() - began < 3  # it takes a tenth of that


@pytest.mark.parametrize("value", [["ENV DB_PASSWORD ", 12345, 6], {"curl -u ": 12345}])
def test_the_quote_that_ends_a_json_string_opens_no_password(value):
    text = json.dumps(value, separators=(",", ":"))
    assert mask(text) == text


PIECES = [*TEXTS.values(), *HARMLESS, *'"\\\n ,:={}[]%', "password", "token", "://", "é", "abc123"]


@given(st.dictionaries(*[st.lists(st.sampled_from(PIECES), max_size=5).map("".join)] * 2))
def test_json_stays_json(value):
    assert isinstance(json.loads(mask(json.dumps(value))), dict)


@pytest.mark.parametrize(
    ("answer", "size"),
    [
        (chat_answer, 1),
        (anthropic_answer, 2),
        (chat_answer, 3),
        (anthropic_answer, 7),
        (chat_answer, 50),
    ],
)
def test_a_text_in_parts_joins_to_the_masked_whole(rec, log_path, answer, size):
    text = "\n".join([*HARMLESS, ALL_OF_THEM])
    sent = answer(*in_parts(text, size))
    assert list(rec.stream(sent)) == sent
    assert len([each for each in written(rec) if not each["event"].startswith("sselog.")]) == len(
        sent
    )
    assert said(log_path) == [mask(text)]
    assert leaked(said(log_path)[0]) == []
    invoke(f"verify --log {log_path}")


def test_a_tool_calls_arguments_in_parts(rec, log_path):
    parts = in_parts(json.dumps({"content": ALL_OF_THEM}), 5)
    calls = [{"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in parts]
    list(rec.stream([chat_chunk(delta=call) for call in calls] + chat_answer()))
    deltas = [data(each)["choices"][0]["delta"] for each in written(rec)[2 : 2 + len(parts)]]
    joined = "".join(each["tool_calls"][0]["function"]["arguments"] for each in deltas)
    assert json.loads(joined) == {"content": mask(ALL_OF_THEM)}


@pytest.mark.parametrize("numbers", [range(10**6), range(1, 10**6, 2), [3] * 10**4])
def test_parts_with_an_index_of_their_own(rec, numbers):
    parts = in_parts(ALL_OF_THEM, 4)
    events = [
        {"index": at, "token": {"text": part}} for at, part in zip(numbers, parts, strict=False)
    ]
    list(rec.stream(events))
    joined = "".join(data(each)["token"]["text"] for each in written(rec)[2:-1])
    assert joined == mask(ALL_OF_THEM)


def test_many_texts_that_take_turns_under_an_index_are_followed_apart(rec):
    text = f"Here is {TEXTS['openai']}"
    events = [{"index": at, "text": part} for part in in_parts(text, 3) for at in range(8)]
    list(rec.stream(events))
    stored = [data(each)["text"] for each in written(rec)[2:-1]]
    assert ["".join(stored[at::8]) for at in range(8)] == [mask(text)] * 8


@pytest.mark.parametrize("differ_in", ["name", "stream"])
def test_logged_texts_that_take_turns_may_each_count_their_parts(rec, differ_in):
    session = rec.session("s")
    for index, part in enumerate(in_parts(TEXTS["openai"], 3)):
        for source in ("stdout", "stderr"):
            name, stream = (source, "") if differ_in == "name" else ("exec", source)
            session.emit(f"turn.{name}.delta", delta=part, index=index, stream=stream)
    stored = [payload(each)["delta"] for each in written(rec)[1:]]
    assert ["".join(stored[at::2]) for at in (0, 1)] == [mask(TEXTS["openai"])] * 2


def test_choices_that_take_turns_are_followed_apart(rec, log_path):
    texts = [f"Choice {index}: {ALL_OF_THEM}" for index in (0, 1)]
    chunks = [
        sse({"choices": [{"index": index, "delta": {"content": part}}]})
        for parts in zip(*(in_parts(text, 5) for text in texts), strict=True)
        for index, part in enumerate(parts)
    ]
    list(rec.stream(chunks + chat_answer()))
    choices = [data(each)["choices"][0] for each in written(rec)[2 : 2 + len(chunks)]]
    joined = ["".join(each["delta"]["content"] for each in choices[at::2]) for at in (0, 1)]
    assert joined == [mask(text) for text in texts]


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_masked_in_a_short_event_however_often_it_comes(rec, name):
    for _ in range(2):
        rec.session("s").emit("turn.exec.end", code=0, output=TEXTS[name])
    outputs = [payload(each)["output"] for each in written(rec)[1:]]
    assert outputs == [mask(TEXTS[name])] * 2 != [TEXTS[name]] * 2


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("durability", ["queue", "write"])
def test_logged_parts(log_path, durability, numbered):
    with sselog.install(log_path, durability=durability):
        log = structlog.get_logger()
        log.info("turn.user_message", message=ALL_OF_THEM)
        for index, part in enumerate(in_parts(ALL_OF_THEM, 6)):
            log.info("turn.agent_message.delta", delta=part, index=index if numbered else 0)
        log.info("turn.exec.end", output=ALL_OF_THEM, env={"DB_PASSWORD": FORMS["env"][1]})
        log.info("turn.response.completed")
    assert leaked(log_path.read_text() + said(log_path)[0]) == []
    assert records(log_path)[-2]["event"] == "turn.response.completed"
    invoke(f"verify --log {log_path}")


def test_only_a_possible_part_of_a_key_waits_and_not_for_long(rec, log_path, server):
    def stored():
        chunks = records(log_path, "chat.completion.chunk") if log_path.exists() else []
        return [data(each)["choices"][0]["delta"].get("content") for each in chunks]

    body, go_on = FORMS["openai"][1], threading.Event()
    before = map(chat_chunk, ["It is ", "sk-proj-", body[:9]])
    server.reply(*before, go_on, *chat_answer(body[9:], " indeed"))
    rec.tap()
    asking = threading.Thread(target=chat, args=(server.url, [user("Which?")]))
    asking.start()
    try:
        wait_until(lambda: len(stored()) == 3)
    finally:
        go_on.set()
        asking.join()
    assert rec.flush()
    assert stored() == ["It is ", "sk-proj-", MASK, "", " indeed", None]


def test_a_session_full_of_keys_rebuilds_and_replays(log_path, server):
    def session(url):
        messages = [user(f"Mine is {TEXTS['github']}")]
        for _ in range(2):
            answer = chat(url, messages)
            messages += [{"role": "assistant", "content": answer}, user(ALL_OF_THEM)]
        return messages

    for _ in range(2):
        server.reply(*chat_answer(*in_parts(ALL_OF_THEM, 4)))
    with sselog.install(log_path) as rec, rec.tap():
        sent = session(server.url)
    assert sent[1]["content"] == ALL_OF_THEM
    last = sselog.turns(log_path)[-1].streams[-1].id
    assert sselog.request(last, log_path)["messages"] == json.loads(mask(json.dumps(sent[:3])))
    invoke(f"report --log {log_path} -o page.html")
    assert leaked(log_path.read_text() + Path("page.html").read_text()) == []
    with closed_port() as nowhere, sselog.replay(log_path) as replay:
        assert session(nowhere)[3]["content"] == mask(ALL_OF_THEM)
    assert replay.unused == []


@pytest.mark.parametrize("redact", [None, [], "emails", [str.strip], True, "off"])
def test_only_off_stores_them(log_path, redact):
    with sselog.Recorder(log_path, redact=redact) as rec:
        rec.session("s").user_message(ALL_OF_THEM)
        list(rec.stream(chat_answer(*in_parts(ALL_OF_THEM, 9))))
    assert leaked(log_path.read_text()) == (list(FORMS) if redact == "off" else [])


def test_the_plain_processors_mask_too(log_path):
    log_path.parent.mkdir()
    with log_path.open("w") as file:
        processors = [UserMessageHash(), Envelope(), JSONLRenderer()]
        log = structlog.wrap_logger(structlog.WriteLogger(file), processors)
        log.info("turn.user_message", message=ALL_OF_THEM)
        for part in in_parts(ALL_OF_THEM, 6):
            log.info("turn.agent_message.delta", delta=part)
    assert leaked(log_path.read_text() + said(log_path)[0]) == []
    invoke(f"verify --log {log_path}")


@pytest.mark.parametrize("redact", [None, "off"])
def test_a_key_of_no_known_shape_stays_out_of_errors_and_repeated_tools(log_path, server, redact):
    key, token = noise(30), noise(30)
    tool = {"type": "mcp", "server_label": "crm", "headers": {"X-Crm": token}}
    response = {"id": "r", "status": "completed", "output": [], "tools": [tool]}
    server.refuse(401, f"Neither {key} nor {token} will do")
    server.reply(sse({"type": "response.completed", "response": response}, "response.completed"))
    server.reply(json.dumps(response).encode(), content_type="application/json")
    server.reply(sse({"type": "error", "message": f"Revoked: {key}"}, "error"))
    with sselog.install(log_path, redact=redact) as rec, rec.tap():
        for streams in (False, True, False, True):
            body = {"model": "m", "input": "Hi", "tools": [tool], "stream": streams}
            httpx2.post(f"{server.url}/v1/responses", json=body, headers={"api-key": key})
    text = log_path.read_text()
    assert [each for each in (key, token) if each in text] == []
    assert [each for each in ("Neither", "Revoked", "crm") if each not in text] == []


def test_the_programs_own_key_is_masked_wherever_it_turns_up(rec, log_path, server):
    key = noise(32)
    server.reply(*anthropic_answer("I read ", *in_parts(key, 4), " there."))
    rec.tap()
    with anthropic.Anthropic(base_url=server.url, api_key=key) as client:
        list(client.messages.create(model="m", max_tokens=9, messages=[user(key)], stream=True))
    assert rec.flush()
    assert said(log_path) == [f"I read {MASK} there."]
    assert key not in log_path.read_text()


@pytest.mark.parametrize("settings", [{}, {"redact": "off"}, {"content": "none"}])
def test_a_secrets_name_never_makes_a_tag(log_path, settings):
    keys = {"user_id": "42", "password": "tulip", "note": TEXTS["github"]}
    with sselog.install(log_path, tag_keys=list(keys), **settings) as rec:
        with rec.session("bound") as session, bound_contextvars(**keys):
            session.user_message("Hi")
        rec.session("given", tags=keys).user_message("Hi")
    assert [turn.tags for turn in sselog.turns(log_path)] == [{"user_id": "42"}] * 2
    assert "tulip" not in log_path.read_text()


def test_context_is_stored_as_the_hosts_processors_leave_it(log_path, server, capsys):
    def scrub(logger, method, event):
        event.pop("address", None)
        event["usr"] = {"id": event.pop("user_id", None)}
        return event | {"email": "***"}

    def only_real_calls(logger, method, event):
        return event | {"length": len(event["only real calls have this"])}

    def sample(logger, method, event):
        raise structlog.DropEvent

    renderer = structlog.processors.JSONRenderer()
    structlog.configure([merge_contextvars, only_real_calls, sample, scrub, renderer])
    context = {"user_id": 42, "email": "zoe@example.org", "address": "1 Elm Row", "pwd_token": "x"}
    server.reply(*chat_answer("Hello"))
    with sselog.install(log_path) as rec, rec.tap(), bound_contextvars(**context):
        rec.session().user_message("Hi")
        chat(server.url, [user("Hi")])
        assert structlog.contextvars.get_contextvars() == context
    [start] = records(log_path, "sselog.stream_start")
    assert payload(start)["context"] == {"user_id": 42, "email": "***", "pwd_token": MASK}
    assert [each for each in ("zoe@", "Elm Row") if each in log_path.read_text()] == []
    assert capsys.readouterr().out == ""


def test_a_scrubber_may_read_the_level_and_mask_in_place(log_path, server):
    def scrub(logger, method, event):
        if event["level"] != "critical":
            event["account"]["email"] = "***"
        return event

    steps = structlog.processors
    structlog.configure([merge_contextvars, steps.add_log_level, scrub, steps.JSONRenderer()])
    account = {"email": "zoe@example.org"}
    server.reply(*chat_answer("Hello"))
    with sselog.install(log_path) as rec, rec.tap(), bound_contextvars(account=account):
        chat(server.url, [user("Hi")])
    [start] = records(log_path, "sselog.stream_start")
    assert payload(start)["context"] == {"account": {"email": "***"}}
    assert account == {"email": "zoe@example.org"}


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_prune_lists_and_masks_what_is_stored(log_path, server, envelope):
    messages = [{"role": "system", "content": "x " * 400 + TEXTS["jwt"]}, user(ALL_OF_THEM)]
    server.reply(*chat_answer(*in_parts(ALL_OF_THEM, 4)))
    settings = {"redact": "off", "envelope": envelope, "rotate_bytes": "20K"}
    with sselog.install(log_path, **settings) as rec, rec.tap(), rec.session("s") as session:
        with bound_contextvars(password=FORMS["env"][1]):
            session.user_message(ALL_OF_THEM)
            rec.flush()
            chat(server.url, messages)
        rec.flush()
        session.emit("turn.exec.end", output=ALL_OF_THEM)
    invoke(f"export {log_path.parent}/export --log {log_path} --text")

    def stored():
        tables = invoke(f"sql --log {log_path} --json 'select * from events'").stdout
        files = sorted(log_path.parent.rglob("*.parquet"))
        exported = [pyarrow.parquet.ParquetFile(each).read().to_pylist() for each in files]
        return tables + said(log_path)[0] + str(exported)

    before = stored()
    assert leaked(before) == list(FORMS)
    listed = invoke(f"prune --log {log_path} --secrets --dry-run").stdout
    today = records(log_path)[0]["t"][:4]
    assert [line for line in listed.splitlines() if "GitHub token" in line and today in line] != []
    assert "turn.user_message of session s, turn 1" in listed
    assert (leaked(listed), stored()) == ([], before)

    invoke(f"prune --log {log_path.parent} --secrets")
    assert leaked(stored()) == []
    assert said(log_path) == [mask(ALL_OF_THEM)]
    invoke(f"verify --log {log_path}")
    assert "no credential" in invoke(f"prune --log {log_path.parent} --secrets").stderr
    if envelope == "sselog":
        stream = sselog.turns(log_path)[0].streams[0].id
        assert sselog.request(stream, log_path)["messages"][0]["content"].endswith(f"{MASK} twice")
        with closed_port() as nowhere, sselog.replay(log_path):
            assert chat(nowhere, messages) == mask(ALL_OF_THEM)
