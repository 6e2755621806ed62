import gzip
import io
import pickle
import subprocess
import sys
import tracemalloc

import pytest
import requests
import urllib3

from support import payload
from support.logs import ends, written
from support.servers import HELLO, chat_answer, chat_chunk, closed_port, sse

ASK = {"model": "m", "messages": HELLO, "stream": True}
ANSWER = chat_answer("Hel", "lo")


def chat(url, **options):
    return requests.post(f"{url}/chat/completions", **{"json": ASK, "stream": True} | options)


def outcomes(rec):
    return [(end["outcome"], end["ending"]) for end in ends(rec)]


def unchunked(server, body, **headers):
    """A reply with a Content-Length, which urllib3 reads by another route."""
    server.reply(body, content_length=str(len(body)), **headers)


READERS = {
    "content": lambda response: response.content,
    "iter_content": lambda response: b"".join(response.iter_content(5)),
    "iter_lines": lambda response: b"".join(line + b"\n" for line in response.iter_lines()),
    "raw.read": lambda response: response.raw.read(decode_content=True),
    "raw.read1": lambda response: b"".join(iter(lambda: response.raw.read1(9, True), b"")),
    "raw lines": lambda response: b"".join(response.raw),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_way_of_reading_gets_and_records_the_same_bytes(rec, server, read):
    rec.tap()
    sent = b"".join(ANSWER)
    server.reply(*ANSWER)
    server.reply(gzip.compress(sent), content_encoding="gzip")
    unchunked(server, sent)
    unchunked(server, gzip.compress(sent), content_encoding="gzip")
    assert [read(chat(server.url)) for _ in range(4)] == [sent] * 4
    assert outcomes(rec) == [("complete", "eof")] * 4
    assert {(end["events"], end["bytes"]) for end in ends(rec)} == {(4, len(sent))}


def test_a_whole_answer_is_recorded_however_and_by_whomever_it_is_read(rec, server):
    rec.tap()
    packed, ask = gzip.compress(b'{"choices": []}'), ASK | {"stream": False}
    for _ in range(3):
        unchunked(server, packed, content_type="application/json", content_encoding="gzip")
    response = chat(server.url, json=ask, stream=False)
    assert pickle.loads(pickle.dumps(response)).json() == {"choices": []}
    chat(server.url, json=ask, hooks={"response": lambda response, **_: response.content and None})
    raw = chat(server.url, json=ask).raw
    assert raw.read(9) + io.BufferedReader(raw).read() == packed
    assert [payload(each) for each in written(rec, "sselog.response")] == [
        {"body": {"choices": []}}
    ] * 3


def test_nothing_is_held_back_and_leaving_in_any_way_abandons_the_stream_at_once(rec, server):
    rec.tap()
    for _ in range(3):
        server.reply(chat_chunk("a"), server.over)
    response = chat(server.url)
    assert next(response.iter_content(None)) == chat_chunk("a")
    assert len(ends(rec)) == 1
    with chat(server.url) as response:
        pass
    chat(server.url)  # dropped
    assert outcomes(rec) == [("abandoned", "left")] * 3
    assert [end["events"] for end in ends(rec)] == [1, 0, 0]


def test_failures_name_their_cause_keep_what_came_and_reach_the_caller(rec, server, log_path):
    rec.tap()
    with closed_port() as nowhere, pytest.raises(requests.ConnectionError, match="hush"):
        chat(nowhere, params={"key": "hush"})
    server.reply(chat_chunk("a"), server.over)
    chunks = (response := chat(server.url)).iter_content(None)
    next(chunks)
    response.raw._fp.fp.raw._sock.settimeout(0.01)  # only now, so that it cannot strike too soon
    with pytest.raises(requests.ConnectionError, match="timed out"):
        next(chunks)
    server.reply(chat_chunk("a"), lambda handler: handler.wfile.write(b"no length\r\n"))
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        chat(server.url, stream=False)
    assert [
        (end["outcome"], end["events"], end["error"].partition(":")[0]) for end in ends(rec)
    ] == [
        ("error", 0, "ConnectionError"),
        ("error", 1, "ReadTimeoutError"),
        ("error", 1, "ProtocolError"),
    ]
    assert "hush" not in log_path.read_text()


def test_a_redirected_call_is_one_call_and_a_streamed_upload_stays_its_senders(rec, server):
    rec.tap()
    server.reply(status=307, location="/v2/chat/completions")
    server.reply(*ANSWER)
    server.reply(*ANSWER)
    assert len(chat(server.url, stream=False).history) == 1
    chat(server.url, stream=False, json=None, data=io.BytesIO(b"{}"))
    starts = map(payload, written(rec, "sselog.stream_start"))
    assert [start["model"] for start in starts] == ["m", None]
    assert (outcomes(rec), server.requests[-1]) == ([("complete", "eof")] * 2, b"{}")


def test_a_tap_is_per_session_leaves_other_traffic_alone_and_can_be_undone(rec, server):
    def fetch(session, **reply):
        server.reply(sse(1), **reply)
        response = session.get(server.url)
        assert response.content == sse(1)
        return len(ends(rec)), type(response.raw) is urllib3.HTTPResponse

    untouched = dict(vars(requests.Session))
    tapped, other = requests.Session(), requests.Session()
    with rec.tap(tapped), rec.tap(tapped):
        assert (fetch(tapped), fetch(other)) == ((1, False), (1, True))
        assert fetch(tapped, content_type="text/plain") == (1, True)
    assert fetch(tapped) == (1, True)
    assert vars(requests.Session) == untouched


def test_a_library_is_tapped_when_the_program_imports_it_and_not_before(tmp_path, server):
    (tmp_path / "aiohttp.py").write_text("")  # the program's own module of that name
    program = f"""
import sys, sselog
rec = sselog.install("log.jsonl")
rec.tap()
assert not {{"httpx", "httpx2", "aiohttp", "requests"}} & set(sys.modules)
import aiohttp, requests
assert type(requests.__loader__) is type(sselog.__loader__)
requests.get("{server.url}")
rec.close()
print(*(turn.outcome for turn in sselog.turns("log.jsonl")))
"""
    server.reply(*ANSWER)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "complete\n", done.stderr
    assert "cannot patch aiohttp" in done.stderr


class StandIn(requests.adapters.BaseAdapter):
    """Answers as vcrpy does, with something that is only a little like urllib3's response."""

    class Raw(io.BytesIO):
        def stream(self, size, decode_content):
            return iter(lambda: self.read(size), b"")

        def isclosed(self):
            return self.closed

    def send(self, request, **options):
        response = requests.Response()
        response.status_code, response.request = 200, request
        response.raw = self.Raw(b'{"choices": []}')
        return response


@pytest.fixture
def stood_in():
    session = requests.Session()
    session.mount("http://", StandIn())
    return session


def test_a_stand_in_for_urllib3_is_left_working(rec, stood_in, capsys):
    rec.tap()
    url, ask = "http://127.0.0.1:9/chat/completions", ASK | {"stream": False}
    for stream in (False, True):
        assert stood_in.post(url, json=ask, stream=stream).json() == {"choices": []}
    assert [end["ending"] for end in ends(rec)] == ["eof", "left"]
    assert "cannot watch a body" in capsys.readouterr().err


def test_a_huge_upload_is_not_copied(rec, stood_in):
    rec.tap()
    upload = bytearray(33 * 2**20)
    tracemalloc.start()
    try:
        stood_in.put("http://127.0.0.1:9/upload", data=upload)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
