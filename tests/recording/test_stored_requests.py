"""Any request to a model can be rebuilt, and the log grows with what is new."""

import asyncio
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from sselog.errors import NotStoredError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.verify import Verifier
from sselog.sink.erase import Erasure
from sselog.sink.rewrite import rewrite_log
from support import payload, records, run_python
from support.logs import all_lines, all_records, stalled
from support.requests import asking, marked, message, sending, streams, text, tools, whole_request

SYSTEM, TOOLS = text(20_000, "system"), tools(30)


def assert_all_whole(log, sent):
    found = streams(log)
    assert found.keys() == sent.keys()
    for number, stream in found.items():
        assert json.dumps(whole_request(stream, log)) == json.dumps(sent[number])


def assert_each_file_whole(log, sent):
    """As after retention, which leaves a file without those before it."""
    files = {
        payload(start)["context"]["n"]: (start["stream"], path)
        for path in log.parent.glob("*.jsonl")
        for start in records(path, "sselog.stream_start")
    }
    rebuilt = {number: json.dumps(whole_request(*place)) for number, place in files.items()}
    assert rebuilt == {number: json.dumps(body) for number, body in sent.items()}


def assert_clean(log):
    assert list(Verifier(Logs(log), Filters()).findings()) == []


def erase(log, should_erase):
    edits = rewrite_log(log, lambda: Erasure(should_erase, 2**22))
    return [(path, edit.erased) for path, edit in edits if edit.has_changed]


def stored(log):
    return b"\n".join(all_lines(log)).decode()


STEPS = st.sampled_from(
    ["say"] * 4 + ["edit", "fork", "compact", "slide", "system", "tools", "flush", "erase"]
)


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(STEPS, st.integers(0, 99), st.sampled_from([5, 100, 900])),
        min_size=8,
        max_size=24,
    ),
    st.sampled_from([None, 2000, 15_000]),
    st.sampled_from([{}, {"requests": "full"}, {"redact": [str.strip]}, {"durability": "write"}]),
)
def test_conversations_are_rebuilt_across_edits_forks_rotation_and_erasure(steps, rotate, options):
    with tempfile.TemporaryDirectory() as folder:
        log, owners, erased = Path(folder, "log.jsonl"), {}, set()
        talks = {"first": asking([], system=text(600, "system") + ".", tools=[])}
        with sending(log, rotate_bytes=rotate, compress=False, **options) as sender:
            for at, (step, pick, size) in enumerate(steps):
                sid = list(talks)[pick % len(talks)]
                history, body = list(talks[sid]["messages"]), dict(talks[sid])
                if step in ("flush", "erase"):
                    assert sender.rec.flush(30)
                if step == "erase" and len(talks) > 1:
                    sender.rec.end_session(sid)
                    assert sender.rec.flush(30)
                    erase(log, lambda record, sid=sid: record["sid"] == sid)
                    erased.add(sid)
                    sid, _ = f"heir {at}", talks.pop(sid)  # which sends the erased parts again
                    history = history[: pick % 3]
                elif step == "edit" and history:
                    history[pick % len(history)] = message("user", size, f"edit {at}")
                elif step == "fork":
                    sid, history = f"fork {at}", history[: pick % (len(history) + 1)]
                elif step == "compact":
                    history = [message("user", size, f"summary {at}"), *history[-2:]]
                elif step == "slide":
                    history = history[2:]
                elif step == "system":
                    body["system"] = [{"type": "text", "text": text(size, f"system {at}")}]
                elif step == "tools":
                    body["tools"] = tools(pick % 7, size)
                history += [message(role, size, f"{role} {at}") for role in ("assistant", "user")]
                talks[sid] = body | {"messages": history}
                body["messages"] = marked(history) if pick % 2 else history
                body = json.loads(re.sub(r'(\\n| )+"', '"', json.dumps(body)))  # for str.strip
                owners[sender.send(body, sid)] = sid
        kept = {n: body for n, body in sender.sent.items() if owners[n] not in erased}
        assert_each_file_whole(log, kept)
        assert_clean(log)
        seeds = re.compile(r"<[a-z]+ \d+>")
        assert set(seeds.findall(stored(log))) <= set(
            seeds.findall(json.dumps(list(kept.values())))
        )


@pytest.mark.parametrize("keep", ["new", "full"])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"model": "m", "input": text(900, 1), "instructions": None}),
        (
            "/v1/responses",
            {"model": "m", "input": [1, None, [{}], "run", ["run", "x"], {"a": 0.5}] * 40},
        ),
        (
            "/v1internal:streamGenerateContent",
            {"model": "g", "request": {"contents": [{"parts": [{"text": text(900, 2)}]}]}},
        ),
        ("/v1/chat/completions", asking([{"role": "user", "content": "again"}] * 300, n=[], x={})),
        (
            "/v1/chat/completions",
            asking([message("user", 9, 3)], logit_bias={str(n): n for n in range(200)}),
        ),
        ("/gateway", asking([message("user", 9, 4)])),
    ],
)
def test_a_body_of_any_shape_comes_back_equal(log_path, keep, path, body):
    with sending(log_path, requests=keep) as sender:
        sender.send(body, path=path)
        sender.send(body, path=path)
    assert_all_whole(log_path, sender.sent)


def size_of_requests(log):
    starts = [
        line for line in all_lines(log) if b"sselog.stream_start" in line or b"_parts" in line
    ]
    return sum(map(len, starts))


@pytest.mark.parametrize(
    "change",
    [
        lambda history: history,
        marked,
        lambda history: history[-20:],
        lambda history: [
            *history[: len(history) // 2],
            message("user", 9, len(history)),
            *history[len(history) // 2 + 1 :],
        ],
    ],
    ids=["growing", "moving mark", "sliding window", "edits"],
)
def test_the_log_grows_with_what_is_new(log_path, change):
    history = []
    with sending(log_path) as sender:
        for n in range(40):
            history += [message("assistant", 1000, n), message("user", 6000, -n - 1)]
            sender.send(asking(change([*history]), system=SYSTEM, tools=TOOLS))
    content = len(
        json.dumps(json.dumps([history, SYSTEM, TOOLS], ensure_ascii=False), ensure_ascii=False)
    )
    assert size_of_requests(log_path) < content + 40 * 3000
    assert whole_request(streams(log_path)[39], log_path) == sender.sent[39]


def test_sessions_share_a_system_prompt_and_erasing_the_first_leaves_it_to_the_others(log_path):
    with sending(log_path) as sender:
        for sid in ("ann", "bob", "cy"):
            sender.send(asking([message("user", 90, sid)], system=SYSTEM), sid)
    assert stored(log_path).count("<system>") == 1
    for number, sid in enumerate(("ann", "bob", "cy")):
        assert_all_whole(log_path, {n: sender.sent[n] for n in range(number, 3)})
        assert_clean(log_path)
        erase(log_path, lambda record, sid=sid: record["sid"] == sid)
        assert f'"{sid}' not in stored(log_path)
        assert f"<{sid}>" not in stored(log_path)
    assert stored(log_path) == ""


def test_some_turns_of_a_shared_session_can_be_erased(log_path):
    with sending(log_path) as sender:
        for user in ("ann", "bob", "ann"):
            history = [message(role, 600, f"{user} {role}") for role in ("assistant", "user")]
            sender.send(asking(history, system=SYSTEM))
    [first, _, third] = [each["flow_id"] for each in records(log_path, "sselog.stream_start")]
    erase(
        log_path,
        lambda record: (
            record["flow_id"] in (first, third) and record["event"] != "sselog.session_end"
        ),
    )
    assert "<ann assistant>" not in stored(log_path)
    assert_all_whole(log_path, {1: sender.sent[1]})


@pytest.mark.parametrize("upheaval", ["replace", "truncate"])
def test_a_request_that_waits_while_the_file_changes_brings_its_parts(log_path, upheaval):
    with sending(log_path) as sender:
        sender.send(asking([message("user", 90, 1)], system=SYSTEM), "gone")
        assert sender.rec.flush(30)
        with stalled(log_path):
            kept = sender.send(asking([message("user", 90, 2)], system=SYSTEM))
            assert not sender.rec.flush(0.15)
            os.truncate(log_path, 0) if upheaval == "truncate" else log_path.unlink()
    assert_all_whole(log_path, {kept: sender.sent[kept]})


def test_retention_takes_nothing_from_the_requests_that_it_leaves(log_path):
    with sending(log_path, rotate_bytes=1, compress=False) as sender:
        for n in range(3):
            sender.send(asking([message("user", 90, n)], system=SYSTEM))
    assert_all_whole(log_path, sender.sent)
    for path in log_path.parent.glob("sse_lines.*.jsonl"):
        for start in records(path, "sselog.stream_start"):
            alone = shutil.copy(path, "alone.jsonl")
            expected = sender.sent.pop(payload(start)["context"]["n"])
            assert whole_request(start["stream"], alone) == expected
    assert not sender.sent


def test_parts_that_a_full_queue_dropped_are_stored_with_the_next_request(log_path):
    with sending(log_path, max_queue_bytes="64K") as sender:
        with stalled(log_path):
            for n in range(3):
                sender.send(asking([message("user", 9, n)], system=text(400_000, n)))
                assert not sender.rec.flush(0.1)
        assert sender.rec.flush(30)
        assert 2 not in streams(log_path)
        again = sender.send(sender.sent[2])
    assert whole_request(streams(log_path)[again], log_path) == sender.sent[2]


def test_a_request_may_exceed_the_cap_and_only_a_larger_part_is_cut_and_named(log_path):
    with sending(log_path, max_event_bytes="8K") as sender:
        sender.send(asking([message("user", 90, 1)], tools=TOOLS))
        for _ in range(2):
            sender.send(asking([message("user", 90, 1)], tools=TOOLS, system=SYSTEM))
    assert max(map(len, all_lines(log_path))) <= 8192
    assert_clean(log_path)
    whole, *cut = streams(log_path).values()
    assert whole_request(whole, log_path) == sender.sent[0]
    for stream in cut:
        with pytest.warns(UserWarning, match=r"\.system lost \d+ bytes to max_event_bytes"):
            body = sselog.request(stream, log_path)
        assert body["tools"] == TOOLS
        assert body["system"].startswith(SYSTEM[:4000])


def test_forked_children_and_their_parent_each_store_what_they_need(log_path):
    source = """
        import os, sys
        sys.path.insert(0, sys.argv[2])
        from support.requests import asking, message, sending, text
        with sending(sys.argv[1]) as sender:
            body = asking([message("user", 90, 1)], system=text(900, "system"))
            sender.send(body, "parent")
            sender.rec.flush(30)
            os.rename(sys.argv[1], sys.argv[1] + ".old")
            if child := os.fork():
                os.waitpid(child, 0)
            sender.send(body, "later")
    """
    assert run_python(source, log_path, Path(__file__).parents[1]).returncode == 0
    starts = records(log_path, "sselog.stream_start")
    assert len({start["metadata"]["pid"] for start in starts}) == 2
    for start in starts:
        assert whole_request(start["stream"], log_path)["system"] == text(900, "system")


@pytest.mark.parametrize("keep", ["new", "full"])
def test_credentials_in_a_body_are_left_out_and_it_says_so(log_path, keep):
    servers = [{"url": "https://mcp.example/sse?key=SECRET", "authorization_token": "SECRET"}]
    hosted = {"type": "mcp", "headers": {"X-Any": "SECRET"}, "authorization": "SECRET"}
    search = [
        {"parameters": {"authentication": {"key": "SECRET"}}, "azure_ad_token": "SECRET"},
        {"network_policy": {"domain_secrets": [{"name": "KEY", "value": "SECRET"}]}},
        {"environment": {"env": {"KEY": "SECRET"}}},
    ]
    body = asking(
        [message("user", 9, 1)], mcp_servers=servers, tools=[hosted, *tools(1)], data_sources=search
    )
    with sending(log_path, requests=keep) as sender:
        sender.send(body)
    assert "SECRET" not in stored(log_path)
    rebuilt, mark = whole_request(streams(log_path)[0], log_path), "[sselog left out a credential]"
    assert rebuilt["mcp_servers"] == [
        {"url": f"https://mcp.example/sse {mark}", "authorization_token": mark}
    ]
    assert rebuilt["tools"] == [{"type": "mcp", "headers": mark, "authorization": mark}, *tools(1)]


def test_an_embedding_keeps_its_texts_only_in_full():
    body = {"model": "e", "dimensions": 8, "input": ["héllo", [9906, 1917]]}
    for keep, texts in {
        "new": ["[sselog hid 6 bytes]", "[sselog hid 11 bytes]"],
        "full": body["input"],
    }.items():
        with sending(log := Path(f"{keep}.jsonl"), requests=keep) as sender:
            sender.send(body, path="/v1/embeddings")
        assert whole_request(streams(log)[0], log) == body | {"input": texts}


def nested(depth):
    return json.loads('{"a":' * depth + json.dumps(text(900, 1)) + "}" * depth)


@pytest.mark.parametrize(
    ("options", "path", "body", "cause"),
    [
        (
            {"requests": "none"},
            "/v1/messages",
            asking([message("user", 9, 1)], system="SECRET"),
            'requests="none"',
        ),
        ({}, "/login", {"user": "ann", "pin": "SECRET"}, "not a request to a model"),
        (
            {},
            "/v1/messages",
            asking([message("user", 9, 1)], system="SECRET", x=nested(90)),
            "90 levels",
        ),
    ],
)
def test_what_is_not_stored_says_why(log_path, options, path, body, cause):
    with sending(log_path, **options) as sender:
        sender.send(body, path=path)
    assert "SECRET" not in stored(log_path)
    with pytest.raises(NotStoredError, match=cause):
        sselog.request(streams(log_path)[0], log_path)


def test_the_deepest_body_is_whole(log_path):
    with sending(log_path) as sender:
        sender.send(asking([{"role": "user", "content": nested(87)}], x=nested(89)))
    assert_all_whole(log_path, sender.sent)


def test_a_served_request_is_not_stored_by_default(rec, log_path):
    async def app(scope, receive, send):
        await receive()
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"data: 1\n\n"})

    async def ask():
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(sselog.ASGIMiddleware(app))
        ) as client:
            body = asking([message("user", 9, 1)], system="SECRET")
            await client.post("http://127.0.0.1:9/v1/messages", json=body)

    asyncio.run(ask())
    assert rec.flush(30)
    assert "SECRET" not in stored(log_path)
    with pytest.raises(NotStoredError, match="served"):
        sselog.request(records(log_path, "sselog.stream_start")[0]["stream"], log_path)


def test_each_session_has_its_own_redaction_of_a_shared_part(log_path):
    body = asking([message("user", 9, 1)], system=f"{SYSTEM} for Zoë Example")
    with sending(log_path) as sender:
        sender.send(body, "open")
        sender.rec.session("private", identifiers=["Zoë Example"])
        sender.send(body, "private")
    endings = [whole_request(each, log_path)["system"] for each in streams(log_path).values()]
    assert endings == [body["system"], f"{SYSTEM} for [redacted:identifier]"]


def test_a_callable_sees_again_whatever_is_stored_again(log_path):
    names, seen = [], []

    def rule(text):
        seen.append(text)
        return text.replace("Zoë", "someone") if names else text

    history = [{"role": "assistant", "content": f"Zoë {text(900, 1)}"}, message("user", 9, 2)]
    with sending(log_path, redact=[rule], durability="write") as sender:
        sender.send(asking(history))
        seen.clear()
        sender.send(asking(history))
        assert history[0]["content"] not in seen
        names.append("Zoë")
        log_path.unlink()
        sender.rec.session("chat").emit("turn.x")
        sender.send(asking(history))
    assert "someone <1>" in stored(log_path)
    assert "Zoë" not in stored(log_path)


def test_without_text_nothing_stored_depends_on_it():
    kept = []
    for secret in ("yes", "no!"):
        history = [message(role, 0, secret * 300) for role in ("assistant", "user")]
        with sending(log := Path(f"{secret}.jsonl"), content="none") as sender:
            sender.send(asking(history, system=secret, temperature=0.5))
        [start] = [each for each in all_records(log) if each["event"] == "sselog.stream_start"]
        kept.append(payload(start))
        body = whole_request(start["stream"], log)
        assert (body["system"], body["temperature"]) == ("[sselog hid 3 bytes]", 0.5)
    assert kept[0] == kept[1]
