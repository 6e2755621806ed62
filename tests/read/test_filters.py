from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from read.agent import recording
from read.logs import conversation
from sselog.errors import SselogError
from sselog.read.times import parse_moment
from support.cli import invoke


@pytest.fixture
def log(log_path):
    return conversation().save(log_path)


@pytest.mark.parametrize(
    ("filters", "records", "prompts"),
    [
        ({"sid": "57"}, 5, ["Write a haiku"]),
        ({"sid": "nobody"}, 0, []),
        ({"pid": 77}, 5, ["Write a haiku"]),
        ({"cwd": "/srv/"}, 5, ["Write a haiku"]),
        ({"cwd": "/srv/we"}, 0, []),
        ({"event": "*.stream_[se]*", "sid": "chat-57"}, 2, ["Write a haiku"]),
        ({"event": ["nothing", "turn.*"], "pid": 77}, 1, ["Write a haiku"]),
        ({"since": "2026-03-01T09:00:01.2Z", "until": "2026-03-01T09:00:01.8Z"}, 6, ["Fix it"]),
        ({"until": "2026-02-27"}, 0, []),
        ({"grep": "HEADER IS"}, 2, ["Why does the build fail?"]),
        ({"grep": "CAFÉ"}, 1, ["Why does the build fail?"]),
        ({"grep": "overloaded"}, 1, ["Fix it"]),
        ({"grep": "payload"}, 0, []),
    ],
)
def test_a_filter_selects_records_and_their_whole_turns(filters, records, prompts, log):
    assert len(list(sselog.read(log, **filters))) == records
    assert sselog.turns(log, **filters) == [t for t in sselog.turns(log) if t.prompt in prompts]


def test_any_record_in_a_folder_selects_its_turn_for_every_reader(agent):
    agent.session("a", cwd="/srv/before").prompt("Move")
    agent.session("a", cwd="/srv/after").answer("Moved")
    for folder in ("/srv/before", "/srv/after"):
        [turn] = sselog.turns(agent.log, cwd=folder)
        assert (turn.prompt, turn.cwd) == ("Move", "/srv/before")
        assert sselog.to_arrow(agent.log, "turns", cwd=folder).num_rows == 1
        assert "Moved" in invoke(f"show --cwd {folder} --log {agent.log}").stdout
        assert "1 turn," in invoke(f"report --cwd {folder} --log {agent.log}").stderr


def test_a_hash_can_be_shortened_at_either_end(log):
    turn = sselog.turns(log)[1]
    for short in (turn.user_msg_hash[:6].upper(), turn.user_msg_hash[-6:]):
        assert sselog.turns(log, hash=short) == [turn]


def test_a_whole_id_wins_and_an_ambiguous_one_is_refused(agent):
    for sid in ("chat-42", "chat-4", "chat-5"):
        agent.session(sid).prompt(sid)
    log_path = agent.log
    assert [turn.sid for turn in sselog.turns(log_path, sid="chat-4")] == ["chat-4"]
    with pytest.raises(SselogError, match="ambiguous: it fits session chat-4, session chat-42"):
        sselog.turns(log_path, sid="chat")


@pytest.mark.parametrize(
    "filters",
    [{"since": "soon"}, {"since": "3"}, {"until": "01/02/2026"}, {"since": "9" * 30 + "d"},
     {"hash": "xyz"}, {"pid": "me"}, {"grep": ""}, {"session": "a"}],
)  # fmt: skip
def test_a_bad_filter_is_named(filters, log):
    with pytest.raises(SselogError, match=next(iter(filters))):
        sselog.read(log, **filters)


def test_times_as_people_write_them():
    midnight = datetime.combine(date.today(), time()).astimezone()
    yesterday = datetime.combine(date.today() - timedelta(1), time()).astimezone()
    assert parse_moment("Yesterday", "since") == yesterday
    assert parse_moment("yesterday", "until", end_of_day=True) == midnight
    assert parse_moment("9:30", "since").astimezone().time() == time(9, 30)
    assert parse_moment("2026-03-01 10:00+01:00", "since") == datetime(2026, 3, 1, 9, tzinfo=UTC)
    for text in ("3h", "3 hours ago", "180m", "10800s", timedelta(hours=3)):
        before, moment, after = datetime.now(UTC), parse_moment(text, "since"), datetime.now(UTC)
        assert before <= moment + timedelta(hours=3) <= after


@settings(max_examples=100)
@given(st.lists(st.text("ab", min_size=1, max_size=3), max_size=8), st.text("ab", min_size=3))
def test_grep_gives_exactly_the_deltas_that_a_match_touches(agent, deltas, wanted):
    agent.log.write_bytes(b"")  # the examples share one recorder
    mine, other = agent.session("mine").start(), agent.session("other").start()
    for delta in deltas:
        mine.say(delta)
        other.say("-")
    mine.end()
    other.end()
    said = list(sselog.read(agent.log, sid="mine", event="chat.*"))
    owners = [number for number, delta in enumerate(deltas) for _ in delta]
    starts = [at for at in range(len(owners)) if "".join(deltas).startswith(wanted, at)]
    touched = sorted({owner for at in starts for owner in owners[at : at + len(wanted)]})
    assert list(sselog.read(agent.log, grep=wanted, event="chat.*")) == [said[n] for n in touched]


def test_a_folder_that_a_session_moves_to_afterwards_does_not_select_its_last_turn(log_path):
    with recording(log_path) as agent:
        agent.session("s", cwd="/a").prompt("In a")
        agent.session("s", cwd="/b")
    assert [turn.prompt for turn in sselog.turns(log_path, cwd="/a")] == ["In a"]
    assert sselog.turns(log_path, cwd="/b") == []
