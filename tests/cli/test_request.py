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
        ({str(n): {"a": str(n + 1), "b": str(n + 1)} for n in range(60)}, "repeat over"),
        ({str(n): ["list", str(n + 1), str(n + 1)] for n in range(23)}, "repeat over"),
        ({"0": ["list", *["1"] * 5000], "1": ["is", [0] * 5000]}, "repeat over"),
        ({"0": ["list", *["1"] * 5000], "1": ["is", "x" * 2**18]}, "more than 1 GiB"),
    ],
)
def test_parts_that_describe_no_request_are_refused(log_path, parts, cause):
    [stream] = recorded(log_path, asking(HISTORY))
    rewrite(log_path, lambda start: start.update(request={"body": "0", "parts": parts}))
    with pytest.raises(UnreadableLogError, match=cause):
        sselog.request(stream, log_path)


def test_the_stored_parts_are_no_session_that_a_short_id_could_fit(log_path):
    with sending(log_path, max_event_bytes="4K") as sender:
        sender.send(asking(HISTORY, tools=tools(9)), "session-1")
    assert records(log_path, "sselog.request_parts")
    assert [turn.sid for turn in sselog.turns(log_path, sid="s")] == ["session-1"]


def test_only_what_repeats_is_limited(log_path):
    [stream] = recorded(log_path, body := asking(HISTORY[:1] * 1000, tokens=[0] * 300_000))
    assert whole_request(stream, log_path) == body


def test_a_part_too_deep_to_write_does_not_stop_an_erasure(log_path, cli):
    with sending(log_path) as sender:
        for sid in ("ann", "bob"):
            sender.send(asking(HISTORY), sid)
    deep = ["is", json.loads("[" * 300 + "]" * 300)]

    def deepen(start):
        start["request"]["parts"] = dict.fromkeys(start["request"]["parts"], deep)

    rewrite(log_path, deepen)
    cli("prune --sid ann")
    err = cli(f"request {streams(log_path)[1]}", code=1).stderr
    assert ("is gone" in err, '"ann"' in log_path.read_text()) == (True, False)


def test_the_documented_forms_mean_what_they_did(log_path):
    [stream] = recorded(log_path, asking([{"role": "user", "content": "Hi"}]))
    parts = {
        "a": {"model": ["is", "m"], "messages": ["list", "b", ["is", ["run"]]]},
        "b": ["run", "c", ["is", 1]],
        "c": ["at", 0, "content"],
    }
    rewrite(log_path, lambda start: start.update(request={"body": "a", "parts": parts}))
    assert whole_request(stream, log_path) == {"model": "m", "messages": ["Hi", 1, ["run"]]}


def changes_between(log_path, cli, earlier, later):
    _, stream = recorded(log_path, earlier, later)
    return json.loads(cli(f"request {stream} --diff --json").stdout)["changes"]


@pytest.mark.parametrize("gap", ["\n", ". "])
def test_every_changed_passage_of_a_long_text_is_listed(log_path, cli, gap):
    lines = [f"Rule {number} holds" for number in range(500)]
    changed = [*lines[:10], "Rule ten holds", *lines[11:200], "A new rule", *lines[200:499], "End"]
    earlier, later = (asking(HISTORY, system=gap.join(each)) for each in (lines, changed))
    places = [each["character"] for each in changes_between(log_path, cli, earlier, later)]
    assert places == [later["system"].index(part) for part in ("ten", "A new", "End")]


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (3, 0, 1, 2), (3, 2, 1, 0), (0, 3, 2, 1)])
def test_tools_in_another_order_were_moved(log_path, cli, order):
    given = tools(4)
    earlier, later = asking(HISTORY, tools=given), asking(HISTORY, tools=[given[n] for n in order])
    changes = changes_between(log_path, cli, earlier, later)
    assert {each["kind"] for each in changes} == {"moved"}
    for each in changes:
        assert order[int(each["path"][-2])] == int(each["before"][-2])


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("NaN", ["NaN"]),
        ('"\\ud83d"', ["surrogate"]),
        ('["NaN", "\\ud83d\\ude00", "\\\\ud83d"]', []),
    ],
)
def test_a_value_that_had_to_be_replaced_is_named(log_path, cli, value, said):
    content = json.dumps(asking(HISTORY, extra=0)).replace('"extra": 0', f'"extra": {value}')
    with sending(log_path) as sender:
        sender.send(None, content=content)
    [stream] = streams(log_path).values()
    assert re.findall("NaN|surrogate", cli(f"request {stream}").stderr) == said


def test_a_hash_means_its_turns_first_main_call(log_path, cli):
    with sending(log_path) as sender:
        digest = sender.rec.session("chat").user_message("one")
        sender.send({"model": "e-1", "input": "one"}, path="/v1/embeddings")
        for seed in range(2):
            sender.send(asking([{"role": "user", "content": "one"}], seed=seed))
    assert json.loads(cli(f"request {digest[:8]}").stdout) == sender.sent[1]
