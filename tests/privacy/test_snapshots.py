"""A text that is sent again as it grows leaves no beginning of a secret, and deltas stay whole."""

import json
import random
import re

import anthropic
import openai
import pydantic
import pytest
import structlog
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from support import payload, records
from support.servers import HELLO, anthropic_answer, chat_answer, chat_chunk, sse

log = structlog.get_logger()
SECRETS = ["4111 1111 1111 1111", "415-555-0134", "AKIA" + "Q7" * 8, "Zqxena Vqzxberg"]
PRIVATE = {"redact": True, "redact_identifiers": SECRETS[-1:]}
TEXT = f"On file: {' and '.join(SECRETS)} thanks"
LEFT = "On file: # and # and # and # thanks"
ARGUMENTS = json.dumps({"card": 4111111111111111, "note": TEXT})


def deltas(text, size=3):
    return [text[at : at + size] for at in range(0, len(text), size)]


def snapshots(text, size=3):
    return [text[: at + size] for at in range(0, len(text), size)]


def stored(path):
    """What the records say, less the numbers and ids of sselog's own."""
    kept = [r for r in records(path) if r["event"] == "sselog.text" or "sselog." not in r["event"]]
    text = "\n".join(f"{r['line']} {r['metadata'].get('ctx', '')}" for r in kept)
    return re.sub(r"\[redacted:\w+\]", "#", re.sub(r"\[sselog hid \d+ bytes\]", "", text))


def assert_no_beginnings(path):
    text = stored(path)
    assert [secret for secret in SECRETS if secret[:4] in text] == []


def anthropic_block(block, kind, key, text):
    start, *_, stop, delta, end = anthropic_answer()
    events = [{"type": "content_block_start", "content_block": block}]
    events += [
        {"type": "content_block_delta", "delta": {"type": kind, key: part}} for part in deltas(text)
    ]
    return [start, *(sse(each | {"index": 0}, each["type"]) for each in events), stop, delta, end]


def chat_call(text):
    first = {"id": "c", "type": "function", "function": {"name": "save", "arguments": ""}}
    calls = [first, *({"function": {"arguments": part}} for part in deltas(text))]
    chunks = [chat_chunk(delta={"tool_calls": [call | {"index": 0}]}) for call in calls]
    return [*chunks, *chat_answer()]


def responses_item(item, kind, text, done):
    response = {"id": "r", "object": "response", "model": "m", "output": []}
    where = {"output_index": 0, "content_index": 0, "item_id": "i"}
    events = [("created", {"response": response}), ("output_item.added", where | {"item": item})]
    if kind == "output_text":
        events += [("content_part.added", where | {"part": {"type": kind, "text": ""}})]
    events += [(f"{kind}.delta", where | {"delta": p, "logprobs": []}) for p in deltas(text)]
    events += [("completed", {"response": response | {"output": [item | done]}})]
    return [
        sse({"type": f"response.{name}", "sequence_number": at, **fields})
        for at, (name, fields) in enumerate(events)
    ]


class Save(pydantic.BaseModel):
    card: int
    note: str


def messages(url):
    client = anthropic.Anthropic(base_url=url, api_key="x")
    return client.messages.stream(model="m", max_tokens=9, messages=HELLO)


def chat(url, **options):
    client = openai.OpenAI(base_url=url, api_key="x")
    return client.chat.completions.stream(model="m", messages=HELLO, **options)


def responses(url):
    return openai.OpenAI(base_url=url, api_key="x").responses.stream(model="m", input="Hello")


THINKING = {"type": "thinking", "thinking": "", "signature": ""}
TOOL = {"type": "tool_use", "id": "t", "name": "save", "input": {}}
MESSAGE = {"type": "message", "id": "i", "role": "assistant", "content": []}
CALL = {"type": "function_call", "id": "i", "call_id": "c", "name": "save", "arguments": ""}
SDK_HELPERS = {
    "anthropic text": (messages, anthropic_answer(*deltas(TEXT))),
    "anthropic thinking": (messages, anthropic_block(THINKING, "thinking_delta", "thinking", TEXT)),
    "anthropic tool": (
        messages, anthropic_block(TOOL, "input_json_delta", "partial_json", ARGUMENTS),
    ),
    "anthropic server tool": (
        messages,
        anthropic_block(
            TOOL | {"type": "server_tool_use"}, "input_json_delta", "partial_json", ARGUMENTS
        ),
    ),
    "chat text": (chat, chat_answer(*deltas(TEXT))),
    "chat refusal": (
        chat, [*(chat_chunk(delta={"refusal": part}) for part in deltas(TEXT)), *chat_answer()],
    ),
    "chat parsed": (lambda url: chat(url, response_format=Save), chat_answer(*deltas(ARGUMENTS))),
    "chat tool": (
        lambda url: chat(url, tools=[openai.pydantic_function_tool(Save, name="save")]),
        chat_call(ARGUMENTS),
    ),
    "responses text": (
        responses,
        responses_item(
            MESSAGE, "output_text", TEXT, {"content": [{"type": "output_text", "text": TEXT}]}
        ),
    ),
    "responses tool": (
        responses,
        responses_item(CALL, "function_call_arguments", ARGUMENTS, {"arguments": ARGUMENTS}),
    ),
}  # fmt: skip


@pytest.mark.parametrize("content", ["full", "none"])
@pytest.mark.parametrize("way", SDK_HELPERS)
def test_the_sdks_stream_helpers(log_path, server, way, content):
    open_stream, events = SDK_HELPERS[way]
    server.reply(*events)
    with sselog.Recorder(log_path, content=content, **PRIVATE) as rec:
        with open_stream(server.url) as stream:
            assert any(hasattr(event, "snapshot") for event in list(rec.stream(stream)))
        assert rec.stats().errors == 0
    assert_no_beginnings(log_path)
    assert stored(log_path).count(LEFT) == stored(log_path).count("On f") == (content == "full")


CIPHER = {at: ord("a") + at % 26 for at in range(128)}  # another text, with no secret in it


def other_text_between(texts):
    pairs = (
        (index, each) for text in texts for index, each in enumerate([text, text.translate(CIPHER)])
    )
    return [sse({"id": at, "index": index, "say": text}) for at, (index, text) in enumerate(pairs)]


EARLIER = [{"id": f"m{at}", "say": f"An earlier message, number {at}"} for at in range(3)]
SERVERS = {
    "any key": lambda texts: [sse({"generated": text}) for text in texts],
    "a delta key": lambda texts: [sse({"delta": text}) for text in texts],
    "plain text": lambda texts: [f"data: {text}\n\n" for text in texts],
    "a counter": lambda texts: [sse({"id": at, "say": text}) for at, text in enumerate(texts)],
    "changing names": lambda texts: [sse({"say": t}, f"e{at % 2}") for at, t in enumerate(texts)],
    "two texts": other_text_between,
    "each twice": lambda texts: [sse({"say": text}) for text in texts for _ in range(2)],
    "a cursor": lambda texts: [sse({"say": text + "▌"}) for text in texts],
    "a new line": lambda texts: [sse({"say": text + "\n"}) for text in texts],
    "a tag": lambda texts: [sse({"say": f"<p>{text}</p>"}) for text in texts],
    "closed JSON": lambda texts: [sse({"say": json.dumps({"a": [text]})}) for text in texts],
    "a whole chat": lambda texts: [sse({"all": [*EARLIER, {"id": "m", "say": t}]}) for t in texts],
    "as chat deltas": lambda texts: chat_answer(*texts),
    "as reasoning": lambda texts: [chat_chunk(delta={"reasoning": text}) for text in texts],
}
CALLS = {
    "snapshot=": lambda text: log.info("turn.progress", snapshot=text),
    "text_so_far=": lambda text: log.info("turn.progress", text_so_far=text),
    "a delta's name": lambda text: log.info("turn.agent_message.delta", message=text),
    "sse=": lambda text: log.info("progress", sse={"answer": text}),
}
NAMED_AS_DELTAS = ["a delta key", "as chat deltas", "as reasoning", "a delta's name"]
NAMED_AS_SNAPSHOTS = ["snapshot=", "text_so_far="]


def send(path, way, texts, **options):
    with sselog.install(path, **PRIVATE, **options) as rec:
        list(rec.stream(SERVERS[way](texts)) if way in SERVERS else map(CALLS[way], texts))
        assert rec.stats().errors == 0


@pytest.mark.parametrize("way", [*SERVERS, *CALLS])
@settings(max_examples=8)
@given(st.sets(st.integers(1, len(TEXT) - 1)))
def test_a_text_sent_again_at_any_points_leaves_no_beginning(tmp_path_factory, way, ends):
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    send(path, way, [*(TEXT[:end] for end in sorted(ends)), TEXT])
    assert_no_beginnings(path)
    assert LEFT.removeprefix("On") in stored(path)  # it can complete the key in the part before
    if way in NAMED_AS_SNAPSHOTS:
        assert stored(path).count("On f") == 1


@pytest.mark.parametrize("way", [way for way in SERVERS | CALLS if way not in NAMED_AS_DELTAS])
def test_snapshots_take_only_the_room_of_their_text(log_path, way):
    text = " ".join(f"word{at}" for at in range(400))  # its snapshots are 300 kB, the room 80 kB
    send(log_path, way, snapshots(text, 16), max_event_bytes=8192)
    assert stored(log_path).count(text) == stored(log_path).count("word0") == 1
    assert stored(log_path).count("number 1") <= 1
    assert "sselog cut" not in stored(log_path)


@pytest.mark.parametrize(
    "events",
    [
        [*({"interim": text} for text in snapshots(TEXT[:25])), {"final": TEXT}],
        [{"delta": TEXT[:25]}, {"all": TEXT[:25]}, {"delta": TEXT[25:]}],
        [{"say": text} for text in (*snapshots(TEXT[:26]), TEXT[:24] + "?", TEXT)],
        [{"say": text} for text in ("Wait", "4111 1", SECRETS[0], " ", *snapshots(TEXT))],
        [{"words": deltas(text)} for text in snapshots(TEXT)],
        [{"words": deltas(TEXT)}] * 4,
    ],
    ids=["ends elsewhere", "lags the deltas", "is revised", "starts again", "is a list", "repeats"],
)
def test_a_snapshot_that_stops_inside_a_secret(log_path, events):
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream(map(sse, events)))
    assert "11" not in stored(log_path)
    assert_no_beginnings(log_path)


@pytest.mark.parametrize(
    "parts",
    [
        ["1", "11", "111", " ok"],
        ["ha", "ha", "ha", "!"],
        ["x", " ", "  ", "    ", " " * 16, " " * 32, "=" * 20, "=" * 40],
        ["Retrying the connection\n"] * 3,
        ["Reading file number 1\n", "Reading file number 10\n", "Reading file number 11\n"],
    ],
)
def test_deltas_that_begin_alike_are_all_kept(log_path, parts):
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream(chat_answer(*parts)))
        list(rec.stream([sse({"say": part}) for part in parts]))
        list(rec.stream([sse({"say": part, "by": "Ann"}) for part in [*parts, "."]]))
    answer, alone, beside = map(payload, records(log_path, "sselog.text"))
    assert answer["text"] == alone["data"]["say"] == "".join(parts)
    assert beside["data"] == {"say": "".join(parts) + ".", "by": "Ann"}


@pytest.mark.parametrize("form", ["{}", "{}\n", "<p>{}</p>", "{} (typing)"])
@pytest.mark.parametrize("key", ["html", "delta", "snapshot"])
@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_constant_tail_leaves_no_digit(log_path, form, key, size):
    texts = snapshots("Your card is 4111111111111111 and that is all", size)
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream([{key: form.format(text)} for text in texts]))
    assert "is 4" not in stored(log_path)
    assert json.dumps(form.format("Your card is # and that is all"))[1:-1] in stored(log_path)


def test_snapshots_of_a_secret_alone_do_not_hide_it_by_joining(log_path):
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream(chat_answer(*snapshots("4111111111111111", 4))))
    assert '"text":"####"' in stored(log_path)


@pytest.mark.parametrize("way", ["a delta key", "as chat deltas"])
def test_a_secret_that_only_a_cut_part_completes(log_path, way):
    texts = [f"4111 1111 1111 1111 {'word ' * 200}"[:end] for end in (18, 1000)]
    send(log_path, way, [texts[0], *["~" * 1000] * 80, texts[1]], max_event_bytes=4096)
    assert "4111" not in stored(log_path)
    assert "cut" in payload(records(log_path, "sselog.text")[0])


def test_superseded_parts_are_counted(log_path):
    text = "The quick brown fox jumps over the lazy dog"
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream([{"snapshot": each} for each in ("a", "a", "ab", "x", "xy")]))
        list(rec.stream([{"say": each} for each in snapshots(text, 1)]))
        list(rec.stream([{"say": each, "by": "Ann"} for each in "abc"]))
    assert [
        (p["data"], p["superseded"]) for p in map(payload, records(log_path, "sselog.text"))
    ] == [
        ({"snapshot": "abxy"}, 3),
        ({"say": text}, len(text) - 1),
        ({"say": "abc", "by": "Ann"}, 2),
    ]


def repetitive(chance):
    size, start = chance.randint(2, 40), chance.choice([1, 8, 95, 998])
    folders = chance.choices(["src", "components", "forms", "inputs", "widgets"], k=12)
    return chance.choice([
        [f"Processed item {at}" for at in range(start, start + size)],
        [f"Processed item {10**at} of many\n" for at in range(min(size, 8))],
        ["1" + "0" * at for at in range(size)],
        ["./" + "/".join(folders[: at + 1]) for at in range(min(size, 12))],
        [f"./src/components/forms/inputs/{name}.tsx" for name in folders],
        [f"Downloading the packages [{'#' * at}]\r" for at in range(size)],
        ["Waiting for the database" + "." * at for at in range(size)],
        ["Retrying the connection\n"] * size,
        ["## Installation guide", "## Installation guide for Linux\n"],
        chance.choices([" very", " very good", "ha", "haha", " ", "\n"], k=size),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(30))
def test_true_deltas_come_back_whole(log_path, seed):
    chance = random.Random(seed)
    parts = [part for _ in range(chance.randint(1, 3)) for part in repetitive(chance)]
    with sselog.Recorder(log_path, **PRIVATE) as rec:
        list(rec.stream(chat_answer(*parts)))
        list(rec.stream(anthropic_answer(*parts)))
        for key in ("delta", "say", "partial"):
            list(rec.stream([{key: part} for part in parts]))
        list(rec.stream([{"stdout": part, "at": f"t{at}"} for at, part in enumerate(parts)]))
        session = rec.session("s")
        for at, part in enumerate(parts):
            session.emit("turn.exec.stdout", line=part, at=f"t{at}")
            session.emit("turn.exec.stderr", line=part)
            session.emit("turn.agent_message.delta", delta=part)
    wholes = list(map(payload, records(log_path, "sselog.text")))
    assert [json.dumps("".join(parts)) in json.dumps(whole) for whole in wholes] == [True] * 9
    assert not any("superseded" in whole for whole in wholes)


@pytest.mark.parametrize("way", [*NAMED_AS_DELTAS, "stdout"])
def test_parts_named_as_deltas_stay_however_long_they_grow(log_path, way):
    parts = snapshots("The quick brown fox jumps over the lazy dog", 1)
    if way == "stdout":
        with sselog.Recorder(log_path, **PRIVATE) as rec:
            for part in parts:
                rec.session("s").emit("turn.exec.stdout", line=part)
    else:
        send(log_path, way, parts)
    assert "".join(parts) in stored(log_path)


def test_parts_that_find_no_room_are_counted(log_path):
    with sselog.Recorder(log_path, max_event_bytes=16384, **PRIVATE) as rec:
        list(rec.stream([{"say": "ab"[at % 2]} for at in range(6000)]))
    (whole,) = map(payload, records(log_path, "sselog.text"))
    assert whole["cut"] == f"…[sselog cut {6000 - len(whole['data']['say'])} bytes]"


def test_an_ending_with_the_text_so_far_still_ends_its_turn(log_path):
    with sselog.install(log_path, **PRIVATE):
        log.info("turn.agent_message.delta", delta="Hello")
        log.info("turn.response.aborted", partial_text="Hello")
    events = [record["event"] for record in records(log_path)]
    assert events.index("sselog.text") < events.index("turn.response.aborted")
