"""Reading tags, and asking by tag, outcome and model."""

import json
import subprocess
from contextlib import closing

import httpx2
import pyarrow.parquet as pq
import pytest
from structlog.contextvars import bound_contextvars

import sselog
from read.agent import SSE, URL, finished
from read.logs import Script, as_codex, conversation, findings, printed_json, transcripts, write
from read.tabular import sql
from sselog import format as fmt
from sselog.errors import SettingError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import Follower
from sselog.read.turns.totals import totals
from sselog.read.verify import Verifier
from support import SSELOG, records
from support.chats import FORMS, Chat, client_of, send
from support.cli import invoke
from support.logs import all_lines
from support.requests import asking, message, sending, streams, tools, whole_request
from support.servers import sse


@pytest.fixture(autouse=True)
def default_log(isolated, log_path, monkeypatch):
    monkeypatch.setenv("SSELOG_PATH", str(log_path))


@pytest.fixture
def http(rec):
    with rec.tap(), client_of(httpx2.Client) as client:
        yield client


def tags_of(log):
    return [turn.tags for turn in sselog.turns(log)]


def json_of(command):
    return printed_json(*command.split())


def three_users(rec, http):
    """One session. User 42 has two turns, of which one fails."""
    asked = [(42, "gpt-4o-2024-08-06", 200), (7, "gpt-4o-mini", 200), (42, "o3", 500)]
    with rec.session("shared"):
        for number, (user, model, status) in enumerate([*asked, (9, "openai/gpt-4o", 200)], 1):
            with bound_contextvars(user_id=user, paid=user != 7):
                send(http, *Chat(model).say(f"Question {number}").ask(), status=status)
    assert rec.flush()


def served_early(script, user="42"):
    """A served stream starts in user 7's turn, and goes on in the next."""
    web = script.session("web")
    web.prompt("First")
    web.log(fmt.TAGS, tags={"user_id": "7"})
    web.log(fmt.STREAM_START, "s9x", direction="served", context={"user_id": user, "app": "ios"})
    web.log("turn.response.completed")
    web.prompt("Second")
    web.say("s9x", "Hi")
    web.end("s9x")
    web.log(fmt.SESSION_END, reason="ended")
    return script


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_a_turn_has_the_tags_of_every_source_and_the_sid_key_is_none(log_path, envelope):
    settings = {"sid_key": "chat", **({"envelope": "codex"} if envelope == "codex" else {})}
    with (
        sselog.install(log_path, **settings) as rec,
        rec.tap(),
        client_of(httpx2.Client) as http,
        rec.session("s", tags={"plan": "pro"}) as session,
        bound_contextvars(trial=True),
    ):
        session.emit("turn.user_message", message="Hi", plan="free", n=1, nested={"a": 1})
        with bound_contextvars(late="yes", n=2):
            send(http, *Chat(user="u1", metadata={"team": "red"}).say("Hi").ask())
    first = {"plan": "pro", "n": "1", "trial": "true", "late": "yes", "user": "u1", "team": "red"}
    assert tags_of(log_path) == [first]


def test_a_message_logged_with_sse_has_its_other_keys_as_tags_and_not_its_data(rec, log_path):
    for keys in ({"user_id": 42}, {}):
        rec.session("s").emit("turn.user_message", sse={"message": "Hi", "x": 1}, **keys)
    assert rec.flush()
    assert tags_of(log_path) == [{"user_id": "42"}, {}]


@pytest.mark.parametrize("keys", [{}, {"payload": {}, "user_id": "42"}], ids=str)
def test_a_prompts_own_envelope_is_no_tag(rec, log_path, keys):
    rec.session("s").emit("turn.user_message", **keys)
    assert rec.flush()
    assert tags_of(log_path) == [{"user_id": "42"} if keys else {}]


def test_an_older_log_has_the_tags_of_its_stored_parameters(log_path):
    script = Script()
    old = script.session("old")
    old.log(fmt.USER_MESSAGE, message="Hi", sid="old", owner="old")
    params = {"user": "u1", "metadata": {"team": "red", "plan": "free"}, "temperature": 1}
    old.log(fmt.STREAM_START, "s1x", model="m", params=params, context={"plan": "pro"})
    expected = {"owner": "old", "user": "u1", "team": "red", "plan": "pro"}
    assert tags_of(script.save(log_path)) == [expected]


@pytest.mark.parametrize("prompt", [{"message": "Hi"}, {"message": ["Hi"]}, {"sse": "Hi"}])
def test_a_log_without_text_has_only_the_tags_that_were_named(log_path, prompt):
    settings = {"content": "none", "tag_keys": ["user_id"], "requests": "full"}
    with (
        sselog.install(log_path, **settings) as rec,
        rec.tap(),
        client_of(httpx2.Client) as http,
        rec.session("s") as session,
        bound_contextvars(user_id=42, age=61, **{"A B": 3}),
    ):
        session.emit("turn.user_message", **prompt, weight=80, role="user")
        send(http, *Chat(user="u1").say("Hi").ask())
    assert tags_of(log_path) == [{"user_id": "42"}]


def test_a_served_streams_tags_and_records_are_of_the_turn_that_it_ends_in(log_path):
    script = served_early(Script())
    expected = [{"user_id": "7"}, {"user_id": "42", "app": "ios"}]
    assert tags_of(write(log_path, map(as_codex, script.records))) == expected
    assert tags_of(script.save(log_path)) == expected
    stored = list(sselog.read(log_path, tag="user_id=42"))
    assert [each.stream for each in stored] == ["s9x", None, "s9x", "s9x", None]
    live = Follower(
        Logs(log_path.with_name("live.jsonl"), must_exist=False),
        Filters.of({"tag": "user_id=42"}),
        0,
    )
    script.save(log_path.with_name("live.jsonl"))
    with closing(live):
        assert sorted(each.raw for each in live.poll()) == sorted(each.raw for each in stored)


@pytest.mark.parametrize(
    ("filters", "chosen"),
    [
        ({"tag": {"user_id": 42}}, "13"),
        ({"tag": "user_id=4"}, ""),
        ({"tag": ["user_id=7", "user_id=9"]}, "24"),
        ({"tag": {"user_id": 7, "paid": True}}, ""),
        ({"tag": {"paid": False}}, "2"),
        ({"outcome": "error"}, "3"),
        ({"outcome": "incomplete"}, "3"),
        ({"outcome": ["complete", "length"], "tag": "user_id=42"}, "1"),
        ({"model": "gpt-4o"}, "14"),
        ({"model": "GPT-4o*"}, "124"),
        ({"model": ["o3", "gpt-4o-2024-08-06"], "sid": "shar"}, "13"),
    ],
    ids=str,
)
def test_every_reader_selects_the_same_turns(rec, http, log_path, filters, chosen):
    three_users(rec, http)
    expected = [each for each in sselog.read(log_path) if each.turn_id in chosen]
    assert list(sselog.read(log_path, **filters)) == expected
    assert sselog.to_arrow(log_path, **filters).num_rows == len(expected)
    assert [turn.turn_id for turn in sselog.turns(log_path, **filters)] == list(chosen)
    assert sql(log_path, "select turn_id from answers order by 1", **filters) == [
        {"turn_id": each} for each in chosen
    ]
    codex = write(log_path.parent / "codex.jsonl", map(as_codex, records(log_path)))
    assert [each.line for each in sselog.read(codex, **filters)] == [e.line for e in expected]


def test_the_commands_take_the_filters_also_from_a_pipe(rec, http, log_path):
    three_users(rec, http)
    theirs = [each.raw for each in sselog.read(log_path) if each.turn_id in "13"]
    assert invoke("tail --raw -n 2 --tag user_id=42").stdout.encode().splitlines() == theirs[-2:]
    assert json_of("verify --tag user_id=42")[-1]["records"] == len(theirs)
    assert [each["prompt"] for each in json_of("show --outcome error")] == ["Question 3"]
    assert invoke("receipts --model o3").stdout == ""
    for flag in ("--all", "-f"):
        command = [*SSELOG, "tail", flag, "--raw", "--tag", "user_id=42", "--log", "-"]
        done = subprocess.run(command, input=log_path.read_bytes(), capture_output=True)
        assert done.stdout.splitlines() == theirs


def test_records_since_a_time_have_the_tags_that_their_turn_got_before_it(log_path):
    script = Script()
    session = script.session("s")
    session.log(fmt.USER_MESSAGE, message="Hi", user_id=42)
    session.log("turn.late")
    found = sselog.read(script.save(log_path), tag="user_id=42", since=script.records[-1]["t"])
    assert [each.event for each in found] == ["turn.late"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("turns --outcome eror", "bad outcome: expected one of complete, length, refused"),
        ("turns --tag user_id", "bad tag: expected KEY=VALUE"),
        ("turns --tag user_id=", "bad tag: expected a key and a value"),
        (
            "turns --by user_id",
            "bad --by: expected one of session, hour, day",
        ),
        ("tail -f --outcome error", "cannot follow by outcome"),
        ("prune --tag user_id=1", "matches --tag user_id=1"),
        ("prune --tag user_id=1 --sid chat-42", "either --sid or --tag"),
    ],
)
def test_a_mistake_is_named(log_path, command, cause):
    before = conversation().save(log_path).read_bytes()
    assert cause in invoke(command, 2).stderr
    assert log_path.read_bytes() == before


def test_a_tag_needs_one_value_in_python_too(log_path):
    with pytest.raises(SettingError, match="bad tag"):
        sselog.turns(conversation().save(log_path), tag={"user_id": None})


@pytest.mark.parametrize("last", [0, None])
def test_following_a_tag_gives_whole_turns_however_late_they_show_it(rec, http, log_path, last):
    early = rec.session("early", tags={"user_id": 42})
    early.user_message("Before following")
    assert rec.flush()
    past = list(sselog.read(log_path))
    with closing(Follower(Logs(log_path), Filters.of({"tag": {"user_id": 42}}), last)) as live:
        early.emit("turn.goes_on")
        rec.session("other", tags={"user_id": 7}).emit("turn.user_message", message="", user_id=42)
        with rec.session("late") as late:
            late.user_message("Hi")
            assert rec.flush()
            found = list(live.poll())
            assert {each.sid for each in found} == {"early"}
            send(http, *Chat(metadata={"user_id": "42"}).say("Hi").ask())
        three_users(rec, http)
        found += live.poll()
    stored = sselog.read(log_path, tag={"user_id": 42})
    assert found == [each for each in stored if last is None or each not in past]
    assert {each.sid for each in found} == {"early", "late", "shared"}


def test_following_a_model_combines_with_an_event(rec, http, log_path):
    with closing(sselog.follow(log_path, model="gpt-4o", event="turn.user_message")) as live:
        three_users(rec, http)
        assert [next(live).payload["message"] for _ in range(2)] == ["Question 1", "Question 4"]


@pytest.mark.parametrize("follows_from", range(3))
def test_following_a_model_that_the_agent_logs_gives_the_stored_turns(rec, log_path, follows_from):
    def counted():
        chat.user_message("Counted for the session's model")
        chat.emit("turn.token_count", input_tokens=5, output_tokens=1)

    def named(model):
        chat.user_message("Named at its end")
        chat.emit("turn.response.completed", model=model)

    chat = rec.session("s")
    steps = [lambda: chat.emit("turn.session_configured", model="o3") or counted(), counted]
    for step in steps[:follows_from]:
        step()
    assert rec.flush()
    past = list(sselog.read(log_path)) if follows_from else []
    wanted = Filters.of({"model": "o3", "event": "turn.user_message"})
    with closing(Follower(Logs(log_path, must_exist=False), wanted, 0)) as live:
        for step in steps[follows_from:]:
            step()
        for model in ("gpt-4o", "o3"):
            named(model)
        assert rec.flush()
        found = list(live.poll())
    stored = list(sselog.read(log_path, model="o3", event="turn.user_message"))
    assert [each.turn_id for each in stored] == ["1", "2", "4"]
    assert found == [each for each in stored if each not in past]


def test_totals_by_tag_version_and_folder(rec, http, log_path, tmp_path):
    three_users(rec, http)
    rec.session("untagged").user_message("Hi")
    assert rec.flush()
    by_user = [
        (r["tag:user_id"], r["turns"], r["incomplete"]) for r in json_of("turns --by tag:user_id")
    ]
    assert by_user == [("42", 2, 1), ("7", 1, 0), ("9", 1, 0), (None, 1, 1)]
    assert [(row["ver"], row["turns"]) for row in json_of("turns --by ver")] == [("test.1", 5)]
    assert [row["cwd"] for row in json_of("turns --by cwd")] == [str(tmp_path)]
    assert "they have paid, user_id" in invoke("turns --by tag:user").stderr


def test_sub_agents_have_their_share_their_streams_and_their_tool_calls(rec, http, log_path):
    main = Chat().say("Plan")
    send(http, *main.ask("Find a hotel"))
    with rec.agent("hotels"):
        helper = Chat().say("Find a hotel")
        send(http, *helper.ask("Search"))
        send(http, *helper.give_results().ask())
    send(http, *main.give_results().ask())
    send(http, *Chat().say("Thanks").ask())
    assert rec.flush()
    shares = [(r["agent"], r["turns"], r["input_tokens"]) for r in json_of("turns --by agent")]
    assert shares == [(None, 2, 30), ("hotels", 1, 20)]
    assert "(main)" in invoke("turns --by agent").stdout
    streams = sselog.to_pandas(log_path, "streams")
    assert list(streams.purpose) == ["main", "sub-agent", "sub-agent", "main", "main"]
    assert list(streams.agent.dropna()) == ["hotels"] * 2
    calls = sql(
        log_path, "select agent, arguments ->> 'task' as task from tool_calls order by number"
    )
    assert calls == [{"agent": None, "task": "Find a hotel"}, {"agent": "hotels", "task": "Search"}]
    assert list(sselog.to_pandas(log_path, "answers").text) == ["ok", "ok"]


def test_the_longest_wait_and_the_most_failures_sort_first(log_path):
    script = conversation()
    failing = script.session("failing")
    failing.prompt("Anyone?")
    failing.answer(outcome="error", first_token_ms=None)
    failing.answer(outcome="error", first_token_ms=None)
    script.save(log_path)
    assert [row["wait_ms"] for row in json_of("turns --sort wait -n 2")] == [600, 500]
    assert json_of("turns --by session --sort failed")[0]["sid"] == "failing"
    (day,) = json_of("turns --by day --sid chat-42")
    assert (day["wait_ms"], day["wait_p95_ms"], day["failed_calls"]) == (550, 600, 0)
    assert "600ms" in invoke("turns --sort wait").stdout.splitlines()[1]


def test_p95_is_beside_the_median(log_path):
    script = Script()
    session = script.session("s")
    for number in range(1, 41):
        session.prompt("Hi")
        session.answer("Hello", first_token_ms=float(number))
    (total,) = totals(sselog.turns(script.save(log_path)), ["day"])
    assert (total.first_token_ms, total.first_token_p95_ms) == (20.5, 38.0)


def test_tags_are_plain_to_query(rec, http, log_path):
    three_users(rec, http)
    query = "select tags.user_id as who, count(*) as n from {} group by 1 order by 1"
    expected = [{"who": "42", "n": 2}, {"who": "7", "n": 1}, {"who": "9", "n": 1}]
    assert sql(log_path, query.format("turns")) == expected
    invoke("export out")
    assert sql(log_path, query.format("'out/turns/*/*.parquet'")) == expected
    turns = sselog.to_pandas(log_path, "turns")
    assert turns.groupby(turns.tags.str["user_id"]).size().to_dict() == {"42": 2, "7": 1, "9": 1}


def test_answers_and_tool_calls_are_those_of_show_in_sql_pandas_and_an_export(rec, http, log_path):
    def exported(table):
        return pq.read_table(f"out/{table}").drop_columns("day").sort_by("sid").to_pylist()

    chats = {f"chat-{at}": form().say("Plan") for at, form in enumerate(FORMS)}
    for sid, chat in chats.items():
        with rec.session(sid, tags={"form": sid}):
            send(http, *chat.ask("a"))
    assert rec.flush()
    invoke("export out")
    assert json_of("export out --text")[-1] == {"table": "tool_calls", "written": 5, "replaced": 0}
    for sid, chat in chats.items():
        with rec.session(sid):
            send(http, *chat.give_results("found").ask())
    assert rec.flush()
    invoke("export out --text")
    assert {row["written"] for row in json_of("export out --text")} == {0}
    assert sql(log_path, "select distinct prompt, text from answers") == [
        {"prompt": "Plan", "text": "ok"}
    ]
    calls = sselog.to_pandas(log_path, "tool_calls")
    shown = [call for each in transcripts(log_path) for call in each.tool_calls]
    assert list(calls.result) == [call.result for call in shown]
    assert ["found" in result for result in calls.result] == [True] * 5
    assert list(map(json.loads, calls.arguments)) == [{"task": "a"}] * 5
    for table in ("answers", "tool_calls"):
        assert exported(table) == sselog.to_arrow(log_path, table).to_pylist()


@pytest.mark.parametrize("settings", [{}, {"rotate_bytes": "16K"}, {"envelope": "codex"}], ids=str)
def test_pruning_a_tag_erases_the_turns_and_their_parts_and_leaves_the_rest(log_path, settings):
    shared = {"system": "Shared rules. " * 50, "tools": tools(3)}
    with sending(log_path, **settings) as sender:
        for number in range(12):
            user = ["private", "public"][number % 2]
            sid = "shared" if number < 8 or user == "public" else "private-chat"
            with bound_contextvars(user_id=user):
                sender.send(asking([message("user", 900, f"{user} {number}")], **shared), sid)
        with bound_contextvars(user_id="private"):
            sender.send(asking([message("user", 900, "private, last")], **shared), "shared")
    before, others = all_lines(log_path), list(sselog.read(log_path, tag="user_id=public"))
    assert "would erase" in invoke("prune --tag user_id=private --dry-run").stdout
    assert all_lines(log_path) == before
    assert "found 7 turns" in invoke("prune --tag user_id=private").stderr
    left = b"\n".join(all_lines(log_path)).replace(str(log_path.parents[1]).encode(), b"")
    assert b"private" not in left
    assert list(sselog.read(log_path, tag="user_id=public")) == others
    assert findings(log_path) == []
    assert [each.sid for each in sselog.read(log_path, event=fmt.SESSION_END)] == ["shared"]
    if "envelope" not in settings:
        assert sorted(streams(log_path)) == [1, 3, 5, 7, 9, 11]
        for number, stream in streams(log_path).items():
            assert whole_request(stream, log_path) == sender.sent[number]


def test_pruning_takes_what_follows_a_prompt_and_leaves_its_hash_nowhere(log_path):
    with sselog.Recorder(log_path) as rec:
        session = rec.session("s")
        first = session.user_message("Mine", user_id=42)
        session.emit("turn.opened", turn_id="4")
        session.user_message("Theirs too", user_id=7, turn_id="4")
        digest = session.user_message("Mine again", turn_id="1")
        session.emit("turn.agent_message", message="Still mine", turn_id="2")
        session.emit("turn.opened", turn_id="3")
        session.user_message("Theirs", user_id=7, turn_id="3")
    invoke("prune --tag user_id=42")
    assert [(turn.turn_id, turn.prompt) for turn in sselog.turns(log_path)] == [
        ("4", "Theirs too"),
        ("3", "Theirs"),
    ]
    assert len(list(sselog.read(log_path, event="turn.opened"))) == 2
    assert [each for each in (first, digest) if each in log_path.read_text()] == []
    assert findings(log_path) == []


@pytest.mark.parametrize("form", [dict, as_codex])
@pytest.mark.parametrize(("erased", "kept"), [("42", "7"), ("7", "42")])
def test_pruning_a_stream_or_the_turn_that_it_began_in_leaves_no_gap(log_path, erased, kept, form):
    served_early(Script()).save(log_path)
    write(log_path, map(form, records(log_path)))
    invoke(f"prune --tag user_id={erased}")
    (turn,) = sselog.turns(log_path)
    assert turn.tags["user_id"] == kept
    assert [each.direction for each in turn.streams] == ["served"] * (kept == "42")
    assert ("ios" in log_path.read_text()) == (kept == "42")
    assert findings(log_path) == []


@pytest.mark.parametrize(("erased", "kept"), [("ann", "bob"), ("bob", "ann")])
def test_a_generators_copy_of_an_answer_is_of_the_turn_that_asked(log_path, erased, kept):
    def reply(request):
        said = sse(finished(f"For {json.loads(request.content)['user']}"))
        return httpx2.Response(200, headers=SSE, content=iter([said]))

    def lazily(user):  # it is handed over before its request opens a turn
        messages = [{"role": "user", "content": f"I am {user}"}]
        body = {"model": "gpt-4o", "stream": True, "user": user, "messages": messages}
        with http.stream("POST", URL, json=body) as response:
            yield from response.iter_bytes()

    http = httpx2.Client(transport=httpx2.MockTransport(reply))
    with sselog.Recorder(log_path) as rec, http, rec.session("s"):
        rec.tap(http)
        for user in ("ann", "bob"):
            list(rec.stream(lazily(user)))
    for turn in sselog.turns(log_path):
        assert sselog.turns(log_path, hash=turn.user_msg_hash) == [turn]
    theirs = sselog.read(log_path, tag={"user": kept}, event="chat.*")
    assert [f"For {kept}" in each.line for each in theirs] == [True, True]
    invoke(f"prune --tag user={erased}")
    assert [log_path.read_text().count(f"For {user}") for user in (erased, kept)] == [0, 2]
    assert [(t.tags, t.input_tokens) for t in sselog.turns(log_path)] == [({"user": kept}, 1000)]
    assert findings(log_path) == []


def test_pruning_leaves_a_hash_that_anothers_prompt_has_too(log_path):
    script = Script()
    room, moment = script.session("room"), script.now
    for user in ("7", "42"):
        script.now = moment
        digest = room.prompt("yes")
        room.log(fmt.TAGS, tags={"user_id": user})
    script.save(log_path)
    invoke("prune --tag user_id=42")
    assert [turn.user_msg_hash for turn in sselog.turns(log_path)] == [digest]
    assert findings(log_path) == []


def test_pruning_takes_the_turns_damaged_lines_and_says_that_there_are_some(log_path):
    lines = served_early(Script()).save(log_path).read_bytes().splitlines(keepends=True)
    mine, theirs = (lines[at][:-5] + b"\n" for at in (5, 1))
    log_path.write_bytes(b"".join([*lines, mine, theirs]))
    assert "damaged lines" in invoke("prune --tag user_id=42").stderr
    assert b"Second" not in log_path.read_bytes()
    assert log_path.read_bytes().endswith(theirs)


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_a_live_session_goes_on_cleanly_after_its_last_turn_is_erased(log_path, envelope):
    with sselog.Recorder(log_path, envelope=envelope) as rec:
        session = rec.session("s")
        session.user_message("Theirs", user_id=7)
        for text in ("Private", "Private too"):
            digest = session.user_message(text, user_id=42)
            session.emit("turn.agent_message", message="Private answer")
        assert rec.flush()
        invoke("prune --tag user_id=42")
        assert [turn.prompt for turn in sselog.turns(log_path)] == ["Theirs"]
        assert [each in log_path.read_text() for each in ("Private", digest)] == [False, False]
        session.emit("turn.late")
        session.emit("turn.later")
    assert findings(log_path) == []
    lines = log_path.read_bytes().splitlines(keepends=True)
    [mark] = [line for line in lines if line.startswith(b'{"event":"sselog.erased"')]
    for lost in (mark, lines[-2]):
        log_path.write_bytes(b"".join(line for line in lines if line != lost))
        assert "gap" in [each.kind for each in Verifier(Logs(log_path), Filters()).findings()]


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
@pytest.mark.parametrize("has_a_turn", [True, False])
def test_pruning_takes_a_users_call_out_of_anothers_turn(log_path, has_a_turn, envelope):
    with sselog.Recorder(log_path, envelope=envelope) as rec, client_of(httpx2.Client) as http:
        rec.tap(http)
        with rec.session("room") as room, bound_contextvars(user_id=7):
            room.user_message("Theirs")
            send(http, *Chat().say("Theirs").ask())
            with bound_contextvars(user_id=42):
                send(http, *Chat().say("Is this safe? Private").ask())
                if has_a_turn:
                    room.user_message("Private")
    assert "1 stream in other turns" in invoke("prune --tag user_id=42").stderr
    assert "Private" not in log_path.read_text()
    [left] = transcripts(log_path)
    assert (left.turn.prompt, left.joined("text"), len(left.turn.streams)) == ("Theirs", "ok", 1)
    assert findings(log_path) == []
