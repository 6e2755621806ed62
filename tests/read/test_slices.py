"""A piece of a log holds all that its requests need."""

import stat
from pathlib import Path

import httpx2
import pytest

import sselog
from read.agent import URL, recording
from read.logs import findings
from support.cli import command_line

SYSTEM = {"role": "system", "content": "You are the assistant of a marmalade shop. " * 50}
PIECE = Path("piece.jsonl")


def messages_for(prompt):
    return [SYSTEM, {"role": "user", "content": prompt}]


def serve_two_users(agent, last_prompt="Bob again"):
    """Only Ann's request stores the system prompt."""
    chats = {"ann": agent.session("ann"), "bob": agent.session("bob")}
    for sid, prompt in [("ann", "Ann asks"), ("bob", "Bob asks"), ("bob", last_prompt)]:
        chats[sid].prompt(prompt)
        chats[sid].answer(f"To: {sid}", messages=messages_for(prompt))
    return agent.log


def sent_in(log):
    streams = [stream for turn in sselog.turns(log) for stream in turn.streams]
    return [sselog.request(stream.id, log)["messages"] for stream in streams]


@pytest.mark.parametrize("whole", [True, False], ids=["session", "turn"])
def test_an_extract_is_whole_private_and_replays(agent, whole):
    log = serve_two_users(agent)
    turns = sselog.turns(log, sid="bob")[0 if whole else 1 :]
    name = "bob" if whole else turns[0].user_msg_hash[:8]
    assert command_line("extract", name, "-o", PIECE, "--log", log).code == 0
    assert (sselog.turns(PIECE), findings(PIECE)) == (turns, [])
    assert sent_in(PIECE) == [messages_for(turn.prompt) for turn in turns]
    assert "Ann" not in PIECE.read_text()
    assert stat.S_IMODE(PIECE.stat().st_mode) == 0o600
    body = {"model": "gpt-4o", "stream": True, "messages": messages_for("Bob again")}
    with sselog.replay(PIECE):
        assert "To: bob" in httpx2.post(URL, json=body).text


def test_an_extract_has_no_credential_that_its_log_has(log_path):
    with recording(log_path, redact="off") as agent:
        serve_two_users(agent, "Use DB_PASSWORD=Xk29fjQ81mzPw7")
    done = command_line("extract", "bob#2", "-o", PIECE, "--log", log_path)
    assert "masked 1 credential" in done.stderr
    assert ("Xk29fjQ81mzPw7" in PIECE.read_text(), findings(PIECE)) == (False, [])


def test_extract_overwrites_nothing(agent):
    before = (log := serve_two_users(agent)).read_bytes()
    done = command_line("extract", "bob", "-o", log, "--log", log)
    assert (done.code, "it exists" in done.stderr, log.read_bytes()) == (2, True, before)


@pytest.mark.parametrize("how_many", [["--all"], ["-n", "100"]])
def test_a_raw_slice_keeps_its_parts_and_verify_misses_them(agent, how_many):
    log = serve_two_users(agent)
    PIECE.write_text(command_line("tail", *how_many, "--raw", "--sid", "bob", "--log", log).stdout)
    assert sent_in(PIECE) == [messages_for("Bob asks"), messages_for("Bob again")]
    assert findings(PIECE) == []
    parts, *rest = PIECE.read_text().splitlines(keepends=True)
    assert parts.startswith('{"event":"sselog.request_parts"')
    PIECE.write_text("".join(rest))
    assert {kind for kind, _ in findings(PIECE)} == {"missing_part"}


def test_an_extracted_turn_keeps_its_tags_and_its_feedback(rec, log_path):
    session = rec.session("s", tags={"plan": "pro"})
    for score in (1, 0):
        session.user_message(f"Rated {score}")
        rec.feedback(session.turn_ref, score=score)
    rec.close()
    piece = Path("new", "folder", "piece.jsonl")
    assert command_line("extract", "s#2", "-o", piece, "--log", log_path).code == 0
    assert list(piece.parent.iterdir()) == [piece]
    [turn] = sselog.turns(piece)
    assert (turn.prompt, turn.tags, turn.score) == ("Rated 0", {"plan": "pro"}, 0)
    assert findings(piece) == []


def test_extract_says_what_will_not_replay(log_path):
    with recording(log_path, content="none") as agent:
        serve_two_users(agent)
    done = command_line("extract", "bob#2", "-o", PIECE, "--log", log_path)
    assert (done.code, "cannot be replayed: it was stored redacted" in done.stderr) == (0, True)
