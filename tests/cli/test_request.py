import json
import re
import subprocess

import pytest

import sselog
from sselog.errors import NotStoredError, UnreadableLogError
from support import data, program, records, sselog_cli
from support.cli import invoke
from support.requests import asking, marked, message, sending, streams, text, tools, whole_request

SYSTEM = text(2000, "system")
HISTORY = [message(("user", "assistant")[n % 2], 500, n) for n in range(7)]


@pytest.fixture
def cli(log_path):
    return lambda command, code=0: invoke(f"{command} --log {log_path}", code)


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
def test_the_labels_that_tail_prints_name_their_calls(log_path, cli, options):
    with sending(log_path, **options) as sender:
        for prompt in ("one", "two"):
            sender.rec.session("chat").user_message(prompt)
            for _ in range(2):
                sender.send(asking(HISTORY, system=SYSTEM, seed=len(sender.sent)))
    labels = dict.fromkeys(re.findall(r"\b[0-9a-f]{6}\.\d", cli("tail -n 999").stdout))
    found = [json.loads(cli(f"request {label}").stdout) for label in labels]
    assert found == list(sender.sent.values())


def starts_in(output):
    """The label and the model of each call whose start `tail` shows."""
    return re.findall(r"(\S+) +│ … (?:side call: )?(m\d+)", output)


def assert_each_label_names_its_call(cli, starts):
    for label, model in starts:
        assert json.loads(cli(f"request {label}").stdout)["model"] == model


def ask_models(log, count, prompt="Go"):
    with sending(log) as sender:
        sender.rec.session("chat").user_message(prompt)
        for number in range(count):
            sender.send(asking(HISTORY[:1], model=f"m{number}"))


@pytest.mark.parametrize("flags", ["-n 12", "--grep m2", "--event sselog.stream_start"])
def test_a_label_names_its_call_though_tail_has_missed_others(log_path, cli, flags):
    ask_models(log_path, 4)
    starts = starts_in(cli(f"tail {flags}").stdout)
    assert starts
    assert_each_label_names_its_call(cli, starts)


def test_labels_go_on_counting_in_a_long_turn(log_path, cli):
    ask_models(log_path, 38)
    starts = starts_in(shown := cli("tail --all").stdout)
    assert [label[7:] for label, _ in starts] == [str(number) for number in range(1, 39)]
    assert_each_label_names_its_call(cli, [starts[0], starts[9], starts[36]])
    assert len({line.index("│") for line in shown[shown.index(".10 ") :].splitlines()[1:]}) == 1


def test_calls_ahead_of_their_prompts_have_labels_of_their_own(log_path, cli):
    with sending(log_path) as sender:
        for number in (0, 2):
            sender.send({"model": f"m{number}", "input": "x"}, path="/v1/embeddings")
            sender.send(asking([message("user", 50, number)], model=f"m{number + 1}"))
    starts = starts_in(cli("tail").stdout)
    assert len(starts) == 4
    assert_each_label_names_its_call(cli, starts)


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
    out = cli(f"request {ids[1]} --diff").stdout
    assert (bool(re.search(verdict, out)), "\x1b" in out) == (True, False), out


def test_the_diff_lists_cache_marks_and_does_not_count_them_as_changes(log_path, cli):
    mark = {"cache_control": {"type": "ephemeral"}}
    first = asking(marked(HISTORY[:1]), tools=[tools(1)[0] | mark])
    ids = recorded(log_path, first, first | {"messages": marked(HISTORY[:3])} | mark)
    found = json.loads(cli(f"request {ids[1]} --diff --json").stdout)
    assert (found["breaks_at"], *found["cache_marks"]) == (
        None,
        [".messages[0].content[0]", ".tools[0]"],
        [".messages[2].content[0]", ".tools[0]", "."],
    )


def test_the_previous_call_is_that_of_the_same_conversation_and_no_failed_attempt(log_path, cli):
    other = [message("user", 100, "other")]
    with sending(log_path) as sender:
        for history in (HISTORY[:1], HISTORY[:3], other, HISTORY[:5]):
            sender.send(asking(history, system=SYSTEM))
        sender.send(sender.sent[3], headers={"x-stainless-retry-count": "1"})
    ids = streams(log_path)
    found = json.loads(cli(f"request {ids[4]} --diff --json").stdout)
    assert (found["previous"], found["breaks_at"]) == (ids[1], None)
    assert [change["path"] for change in found["changes"]] == [".messages[3]", ".messages[4]"]
    named = json.loads(cli(f"request {ids[4]} --diff {ids[2]} --json").stdout)
    assert (named["previous"], named["shared"]["messages"]) == (ids[2], 0)


def test_a_part_that_is_gone_is_named(log_path, cli):
    ids = recorded(log_path, *(asking(HISTORY[:n], system=SYSTEM) for n in (1, 3)))
    lines = log_path.read_text().splitlines(keepends=True)
    log_path.write_text("".join(line for line in lines if ids[0] not in line))
    _, out, err = cli(f"request {ids[1]}", code=1)
    assert json.loads(out)["messages"][1:] == HISTORY[1:3]
    assert sorted(re.findall(r"(\S+) is gone", err)) == [".messages[0]", ".system"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing", "no call 'nothing'"),
        ("abcdef.1", "no call 'abcdef.1'"),
        ("s", "is ambiguous"),
        ("FIRST --diff", "no earlier request"),
        ("FIRST FIRST", "give one id"),
    ],
)
def test_misuse_names_its_cause(log_path, cli, arguments, cause):
    first, _ = recorded(log_path, asking(HISTORY), asking(HISTORY))
    _, out, err = cli(f"request {arguments.replace('FIRST', first)}", code=2)
    assert (out, cause in err) == ("", True)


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
