"""With privacy on, what can be found in the files, and what can still be read from them."""

import itertools
import json
import re

import httpx2
import pytest
import structlog
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from support import expected_of, payload, records, shared_streams
from support.cli import command_line
from support.logs import assert_in_order, ends, hash_in, recomputed_hash, written
from support.servers import DONE, anthropic_answer, chat_answer, chat_chunk, sse

log = structlog.get_logger()
PLANTED = ["zqxvanna@qzxmail.org", "+1 415 555 0142", "4111 1111 1111 1111", "Zqxëna Vqzxberg"]
PLANTED += ["sk-" + "Zq7x" * 8]
PRIVATE = {"redact": True, "redact_identifiers": ["Zqxëna Vqzxberg"]}


def tool_call(arguments, **first):
    function = {"arguments": arguments} | first
    return chat_chunk(delta={"tool_calls": [{"index": 0, "function": function}]})


def gemini(text):
    return sse({"candidates": [{"content": {"parts": [{"text": text}]}}]})


def with_logprobs(text):
    tokens = {"content": [{"token": text, "bytes": list(text.encode())}]}
    return sse({"choices": [{"delta": {"content": text}, "logprobs": tokens}]})


def interleaved(parts):
    return [
        sse({"index": at, "text": text}) for part in parts for at, text in enumerate([part, "~"])
    ]


STREAMS = {
    "chat": lambda parts: chat_answer(*parts),
    "cut off": lambda parts: [*map(chat_chunk, parts), chat_chunk("".join(parts))[:-3]],
    "arguments": lambda parts: [
        tool_call('{"a":"', name="f"),
        *map(tool_call, parts),
        tool_call('"}'),
    ],
    "reasoning": lambda parts: [chat_chunk(delta={"reasoning": part}) for part in parts],
    "logprobs": lambda parts: map(with_logprobs, parts),
    "anthropic": lambda parts: anthropic_answer(*parts),
    "responses": lambda parts: [
        sse({"type": "response.output_text.delta", "delta": p}) for p in parts
    ],
    "gemini": lambda parts: map(gemini, parts),
    "ag-ui": lambda parts: [sse({"type": "TEXT_MESSAGE_CONTENT", "delta": part}) for part in parts],
    "unknown": lambda parts: [sse({"id": at, "piece": part}) for at, part in enumerate(parts)],
    "renamed": lambda parts: [sse({"text": part}, f"e{at % 2}") for at, part in enumerate(parts)],
    "interleaved": interleaved,
    "a2a": lambda parts: [
        sse({"jsonrpc": "2.0", "result": {"kind": "a", "text": p}}) for p in parts
    ],
    "turn events": lambda parts: [sse({"say": part}, "turn.speech") for part in parts],
    "plain text": lambda parts: [f"data: {part}\n\n" for part in parts],
    "comments": lambda parts: [f": {part}\n\n" for part in parts],
}
CALLS = {
    "deltas": lambda part: log.info("turn.agent_message.delta", delta=part),
    "ctx": lambda part: log.info("piece", sse=[part], delta=part),
    "sse text": lambda part: log.info("piece", sse=part),
    "sse chunks": lambda part: log.info("piece", sse=json.loads(chat_chunk(part)[6:])),
}


def strings_in(value, key=""):
    if isinstance(value, dict):
        for inner, item in value.items():
            yield "a key", inner
            yield from strings_in(item, inner)
    elif isinstance(value, list):
        if value and all(type(item) is int for item in value):
            yield key, bytes(value).decode(errors="ignore")
        for item in value:
            yield from strings_in(item, key)
    elif isinstance(value, str):
        text = value.removeprefix("data: ")
        try:
            inner = json.loads(text)
        except ValueError:
            inner = None
        yield from strings_in(inner, key) if isinstance(inner, dict | list) else [(key, text)]


def everything_recoverable(folder):
    """The files, and each key's strings joined in order, as a determined reader would."""
    found = list(strings_in(records(folder / "log.jsonl")))
    by_key = ("".join(text for each, text in found if each == key) for key in dict(found))
    joined = re.sub(r"~|\[sselog hid \d+ bytes\]", "", "\n".join(by_key))
    return joined + "".join(path.read_text() for path in folder.iterdir())


def assert_gone(identifier, text):
    assert identifier[:10] not in text
    assert identifier[-9:] not in text


@pytest.mark.parametrize("way", [*STREAMS, *CALLS])
@settings(max_examples=12)
@given(st.sampled_from(PLANTED), st.sets(st.integers(1, 40)), st.sampled_from(["full", "none"]))
def test_an_identifier_split_anywhere_is_found_nowhere(
    tmp_path_factory, way, planted, cuts, content
):
    text, folder = f"Write to {planted}, thanks", tmp_path_factory.mktemp("log")
    parts = [text[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), 99]) if text[a:b]]
    with sselog.install(folder / "log.jsonl", content=content, **PRIVATE) as rec:
        list(rec.stream(STREAMS[way](parts)) if way in STREAMS else map(CALLS[way], parts))
    assert_gone(planted, left := everything_recoverable(folder))
    assert rec.stats().errors == 0
    if way != "renamed":
        keeps_text = content == "full" and way != "comments"
        assert ("thanks" in left) == keeps_text


def test_the_search_above_finds_a_split_identifier_when_privacy_is_off(tmp_path):
    with sselog.Recorder(tmp_path / "log.jsonl") as rec:
        list(rec.stream(interleaved(PLANTED[0])))
    assert PLANTED[0] in everything_recoverable(tmp_path)


def plant_everywhere(folder, server, text, **options):
    server.refuse(400, text)
    server.reply(
        f": {text}\nid: {text}\nevent: {text}\ndata: {text}\n\n".encode(),
        chat_chunk("a", finish=text, model=text, usage={"note": text, text: 1}),
        sse({"error": {"message": text}}),
    )
    body = {"stream": True, "model": text, "metadata": {text: text}}
    body["messages"] = [{"role": "user", "name": text, "content": text}]
    paths = {"path": folder / "log.jsonl", "shape_log": folder / "shapes.jsonl"}
    with sselog.install(**paths, requests="full", **options) as rec, rec.session("s") as session:
        rec.tap()
        with structlog.contextvars.bound_contextvars(user=text):
            for _ in range(2):
                httpx2.post(
                    f"{server.url}/chat/completions",
                    json=body,
                    headers={"x-request-id": text.encode()},
                )
            session.user_message(text, type=text, status=text, id=text, name=text)
            log.info("progress", sse={"note": text}, other=text)
            for _ in range(3):
                log.info("turn.exec.end", stdout=json.dumps({"deep": [json.dumps({text: text})]}))
            log.error("turn.failed", exc_info=ValueError(text))
            list(rec.stream([sse({"jsonrpc": "2.0", "result": text})]))
            session.tag(text)
    assert rec.stats().errors == 0
    assert_in_order(records(folder / "log.jsonl"))
    for message in records(folder / "log.jsonl", "turn.user_message"):
        assert hash_in(message) == recomputed_hash(message)


@pytest.mark.parametrize("planted", PLANTED)
def test_an_identifier_in_any_position_is_found_nowhere(tmp_path, server, planted):
    plant_everywhere(tmp_path, server, planted, **PRIVATE)
    assert_gone(planted, everything_recoverable(tmp_path))


def test_the_text_free_mode_keeps_no_text_and_no_digest_of_it(tmp_path, server):
    plant_everywhere(tmp_path, server, "canary words", content="none")
    assert "canary" not in everything_recoverable(tmp_path)
    start = payload(records(tmp_path / "log.jsonl", "sselog.stream_start")[0])
    assert (start["fingerprint"], start["parts"]) == (None, None)


@pytest.mark.parametrize("options", [{"content": "none"}, {"redact": "emails"}])
def test_digests_do_not_depend_on_hidden_text(log_path, server, options):
    with sselog.Recorder(log_path, **options) as rec, rec.tap():
        for text in ("a@example.org", "b@example.org"):
            server.reply(*chat_answer(text))
            httpx2.post(f"{server.url}/messages", json={"stream": True, "system": text})
        first, second = map(payload, written(rec, "sselog.stream_start"))
        assert (first, ends(rec)[0]["digest"]) == (second, ends(rec)[1]["digest"])


@pytest.mark.parametrize("path", shared_streams("[ag]*/*.sse") + shared_streams("openai*/*.sse"))
def test_a_recording_keeps_its_summary_and_its_whole_text_once(tmp_path, path):
    summaries = []
    for at, options in enumerate([{}, {"redact": "cards"}, {"content": "none"}]):
        with sselog.Recorder(tmp_path / f"{at}.jsonl", **options) as rec:
            list(rec.stream([path.read_bytes()]))
            kept = ("outcome", "usage", "raw_usage", "events", "model", "stop_reason")
            summaries.append([ends(rec)[0][key] for key in kept])
    assert summaries[0] == summaries[1] == summaries[2]
    whole = [
        payload(record).get("text", "") for record in records(tmp_path / "1.jsonl", "sselog.text")
    ]
    assert "".join(whole) == expected_of(path)["text"]
    assert records(tmp_path / "2.jsonl", "sselog.text") == []


def test_show_still_works(log_path):
    with sselog.install(log_path, redact="emails") as rec:
        log.info("turn.user_message", message="Mail a@example.org", sid="logged")
        for part in ("Sent to a@exa", "mple.org now"):
            log.info("turn.agent_message.delta", delta=part, sid="logged")
        log.info("turn.response.completed", sid="logged")
        chunks = [
            chat_chunk("To a@"),
            chat_chunk("example.org"),
            tool_call('{"to": "a@ex', name="mail"),
        ]
        rec.session("tapped").user_message("Go")
        list(rec.session("tapped").stream([*chunks, tool_call('ample.org"}'), DONE]))
    logged, tapped = (
        json.loads(command_line("show", sid, "--json", "--log", log_path).stdout)
        for sid in ("logged", "tapped")
    )
    assert (logged["prompt"], logged["text"]) == (
        "Mail [redacted:email]",
        "Sent to [redacted:email] now",
    )
    assert (tapped["text"], tapped["tool_calls"][0]["arguments"]) == (
        "To [redacted:email]",
        {"to": "[redacted:email]"},
    )
    assert command_line("verify", "--log", log_path).code == 0


def test_a_sessions_identifiers_apply_to_it_alone_even_after_eviction(log_path):
    with sselog.install(log_path, max_sessions=1) as rec:
        log.info("turn.note", text="Anna", sid="hers")
        rec.session("hers", identifiers=["Anna"])
        for sid in ("hers", "other", "hers", "hers"):
            log.info("turn.note", text="Anna", sid=sid)
    hidden = "[redacted:identifier]"
    assert [payload(r)["text"] for r in records(log_path, "turn.note")] == [
        "Anna",
        hidden,
        "Anna",
        hidden,
        hidden,
    ]


def test_a_failing_rule_leaves_content_out_and_says_so(tmp_path, capsys):
    def fails(text):
        if "private" in text:
            raise ValueError(text)
        return text

    with sselog.Recorder(tmp_path / "log.jsonl", redact=[fails]) as rec:
        rec.session("s").user_message("private")
        list(rec.session("s").stream(chat_answer("priv", "ate")))
        assert (ends(rec)[0]["outcome"], rec.stats().errors) == ("complete", 2)
    warned = capsys.readouterr().err
    assert "private" not in everything_recoverable(tmp_path) + warned
    assert warned.count("content was left out") == 1


def test_the_folder_is_redacted_and_a_revealing_id_is_warned_of(log_path, capsys):
    with sselog.Recorder(log_path, redact="emails") as rec:
        rec.session("a@example.org", cwd="/home/a@example.org").emit("turn.x")
    assert records(log_path)[0]["metadata"]["cwd"] == "/home/[redacted:email]"
    assert "Ids are stored as given" in capsys.readouterr().err


def test_held_text_is_bounded_and_its_cut_is_marked(log_path):
    with sselog.Recorder(log_path, redact="emails", max_event_bytes=4096) as rec:
        list(rec.stream(chat_answer(*["word " * 100] * 1000)))
    (whole,) = map(payload, records(log_path, "sselog.text"))
    assert re.fullmatch(r"…\[sselog cut 4\d{5} bytes\]", whole["cut"])


def test_a_rule_that_replaces_everything_leaves_the_turns_intact(log_path):
    with sselog.Recorder(log_path, redact=[lambda text: "#"]) as rec:
        rec.session("s").user_message("private")
        rec.session("s").emit("turn.agent_message.delta", delta="private")
        rec.session("s").emit("turn.response.completed")
    shown = json.loads(command_line("show", "--json", "--log", log_path).stdout)
    assert (shown["prompt"], shown["text"], shown["outcome"]) == ("#", "#", "complete")


def test_joining_texts_does_not_hide_an_identifier_from_the_rules(log_path):
    start, block, *first, stop, _, _ = anthropic_answer("Call 415-555", "-0142")
    with sselog.install(log_path, redact=True, redact_identifiers=["Anna"]) as rec:
        list(rec.stream([start, block, *first, stop, block, *anthropic_answer("1. Next")[2:]]))
        for text in ("charging 4111111111111111", "2 done ", "Anna", "ok"):
            log.info("progress", sse={"text": text})
    answer, progress = map(payload, records(log_path, "sselog.text"))
    assert answer["text"] == "Call [redacted:phone]1. Next"
    assert progress["data"]["text"] == "charging [redacted:card]2 done [redacted:identifier]ok"


def test_content_beside_the_answer_is_kept_and_separate_items_stay_apart(log_path):
    with sselog.install(log_path, redact="emails") as rec:
        list(rec.stream([chat_chunk("a"), sse({"url": "https://example.org"}, "sources"), DONE]))
        for item in "aabb":
            log.info("turn.exec.output_delta", item_id=item, delta=item)
    _, sources, *items = (
        payload(record).get("data") for record in records(log_path, "sselog.text")
    )
    assert sources == {"url": "https://example.org"}
    assert [item["payload"] for item in items] == [{"item_id": x, "delta": x * 2} for x in "ab"]


def test_the_text_free_mode_hides_sentences_as_names_and_a_callers_own_objects(tmp_path):
    with sselog.install(tmp_path / "log.jsonl", content="none"):
        log.info("Sending to Canary", sse={"done": 3})
        log.info(
            "turn.tool.end", result={"canary": {"salary": 91234}}, by={"Canary": 1}, exit_code=2
        )
    text = everything_recoverable(tmp_path)
    assert ("anary" in text, "salary" in text, 'exit_code\\":2' in text) == (False, False, True)
