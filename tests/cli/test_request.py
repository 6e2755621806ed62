import json
import re
import subprocess
import sys

import pytest

import sselog
from sselog.cli import main
from sselog.errors import NotStoredError, UnreadableLogError
from support import data, program, records, sselog_cli
from support.requests import asking, marked, message, sending, streams, text, tools, whole_request

SYSTEM = text(2000, "system")
HISTORY = [message(("user", "assistant")[n % 2], 500, n) for n in range(7)]


@pytest.fixture
def cli(log_path, capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sselog", *arguments, "--log", str(log_path)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


def recorded(log, *bodies, **options):
    with sending(log, **options) as sender:
        for body in bodies:
            sender.send(body)
    return list(streams(log).values()) if "envelope" not in options else None


def rewrite(log, change):
    lines = []
    for record in records(log):
        if record["event"] == "sselog.stream_start":
            change((whole := data(record))["payload"])
            record["line"] = f"data: {json.dumps(whole)}"
        lines.append(json.dumps(record) + "\n")
    log.write_text("".join(lines))


def test_jq_gets_the_body_alone_and_the_user_the_providers_headers(log_path):
    headers = {"request-id": "req_1", "anthropic-ratelimit-tokens-remaining": "12"}
    [stream] = recorded(log_path, asking(HISTORY, system=SYSTEM), headers=headers)
    done = sselog_cli("request", stream[:6], "--log", log_path, text=True)
    system = subprocess.check_output([program("jq"), "-j", ".system"], input=done.stdout, text=True)
    assert (done.returncode, system) == (0, SYSTEM)
    assert done.stderr.splitlines() == [
        f"sselog: {name}: {value}" for name, value in headers.items()
    ]


@pytest.mark.parametrize("options", [{}, {"envelope": "codex"}])
def test_the_tags_that_tail_prints_name_their_calls(log_path, cli, options):
    with sending(log_path, **options) as sender:
        for prompt in ("one", "two"):
            sender.rec.session("chat").user_message(prompt)
            for _ in range(2):
                sender.send(asking(HISTORY, system=SYSTEM, seed=len(sender.sent)))
    tags = dict.fromkeys(re.findall(r"\b[0-9a-f]{6}\.\d", cli("tail", "-n", "999")[1]))
    assert [json.loads(cli("request", tag)[1]) for tag in tags] == list(sender.sent.values())


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ({}, "2 tools, 1 system block, 3 messages .*\nIt is all of the other request's prompt"),
        ({"system": SYSTEM[:99] + "\x1b[2J"}, r"2 tools \(.*\nIt ends at .system, character 99,"),
        ({"tools": tools(2)[::-1]}, r"nothing .*\nIt ends at .tools\[0\]"),
        ({"tools": [dict(reversed(each.items())) for each in tools(2)]}, "which was reordered"),
        ({"messages": HISTORY[2:]}, r"block \(.*\nIt ends at .messages\[0\], which was removed"),
        ({"model": "b-2"}, "model changed from a-1 to b-2"),
    ],
)
def test_the_diff_says_where_the_shared_prefix_ends(log_path, cli, later, verdict):
    first = asking(marked(HISTORY[:3]), system=SYSTEM, tools=tools(2))
    ids = recorded(log_path, first, first | {"messages": marked(HISTORY[:5])} | later)
    code, out, _ = cli("request", ids[1], "--diff")
    assert (code, bool(re.search(verdict, out)), "\x1b" in out) == (0, True, False), out


def test_the_previous_call_is_that_of_the_same_conversation_and_no_failed_attempt(log_path, cli):
    other = [message("user", 100, "other")]
    with sending(log_path) as sender:
        for history in (HISTORY[:1], HISTORY[:3], other, HISTORY[:5]):
            sender.send(asking(history, system=SYSTEM))
        sender.send(sender.sent[3], headers={"x-stainless-retry-count": "1"})
    ids = streams(log_path)
    found = json.loads(cli("request", ids[4], "--diff", "--json")[1])
    assert (found["previous"], found["breaks_at"]) == (ids[1], None)
    assert [change["path"] for change in found["changes"]] == [".messages[3]", ".messages[4]"]
    named = json.loads(cli("request", ids[4], "--diff", ids[2], "--json")[1])
    assert (named["previous"], named["shared"]["messages"]) == (ids[2], 0)


def test_a_part_that_is_gone_is_named(log_path, cli):
    ids = recorded(log_path, *(asking(HISTORY[:n], system=SYSTEM) for n in (1, 3)))
    lines = log_path.read_text().splitlines(keepends=True)
    log_path.write_text("".join(line for line in lines if ids[0] not in line))
    code, out, err = cli("request", ids[1])
    assert (code, json.loads(out)["messages"][1:]) == (1, HISTORY[1:3])
    assert sorted(re.findall(r"(\S+) is gone", err)) == [".messages[0]", ".system"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], "no call 'nothing'"),
        (["abcdef.1"], "no call 'abcdef.1'"),
        (["s"], "is ambiguous"),
        (["FIRST", "--diff"], "no earlier request"),
        (["FIRST", "FIRST"], "give one id"),
    ],
)
def test_misuse_names_its_cause(log_path, cli, arguments, cause):
    first, _ = recorded(log_path, asking(HISTORY), asking(HISTORY))
    code, out, err = cli("request", *(each.replace("FIRST", first) for each in arguments))
    assert (code, out, cause in err) == (2, "", True)


@pytest.mark.parametrize("body", [asking(HISTORY, system=SYSTEM), {"model": "m", "input": "Hi"}])
def test_a_start_without_parts_is_rebuilt_if_it_was_kept_in_full(log_path, body):
    with sending(log_path, requests="full") as sender:
        sender.send(body, path="/v1/responses" if "input" in body else "/v1/messages")
    rewrite(log_path, lambda start: start.pop("request"))
    assert whole_request(streams(log_path)[0], log_path) == body
    rewrite(log_path, lambda start: start.pop("params"))
    with pytest.raises(NotStoredError, match="kept only its new messages"):
        sselog.request(streams(log_path)[0], log_path)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"0": ["list", "0"]}, "without end"),
        ({str(n): {"a": str(n + 1), "b": str(n + 1)} for n in range(60)}, "more than 1 GiB"),
    ],
)
def test_parts_that_describe_no_request_are_refused(log_path, parts, cause):
    [stream] = recorded(log_path, asking(HISTORY))
    rewrite(log_path, lambda start: start.update(request={"body": "0", "parts": parts}))
    with pytest.raises(UnreadableLogError, match=cause):
        sselog.request(stream, log_path)


def test_the_documented_forms_mean_what_they_did(log_path):
    [stream] = recorded(log_path, asking([{"role": "user", "content": "Hi"}]))
    parts = {
        "a": {"model": ["is", "m"], "messages": ["list", "b", ["is", ["run"]]]},
        "b": ["run", "c", ["is", 1]],
        "c": ["at", 0, "content"],
    }
    rewrite(log_path, lambda start: start.update(request={"body": "a", "parts": parts}))
    assert whole_request(stream, log_path) == {"model": "m", "messages": ["Hi", 1, ["run"]]}
