"""Searching bytes before parsing never changes a result."""

import json
import random
import tracemalloc
from functools import cache
from pathlib import Path

import pytest

import sselog
from read.agent import recording
from read.logs import as_codex, encode, printed_json, transcripts, write, write_sample_log
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import last_records
from support import records as stored

ESCAPES = [f"\\u{code:04x}" if chr(code) in "abcdef_.st" else chr(code) for code in range(128)]


def escape_letters(record):
    """All but those that follow a backslash."""
    return "\\".join(part[:1] + part[1:].translate(ESCAPES) for part in encode(record).split("\\"))


def escape_twice(record):
    metadata = record["metadata"]
    metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
    return escape_letters(record | {"metadata": escape_letters(metadata)})


def as_text(metadata):
    return metadata if isinstance(metadata, str) else encode(metadata)


def rows_from_every_record(path):
    return sselog.turns(path, event="*")


SPELLINGS = [
    encode,
    lambda record: json.dumps(record, sort_keys=True),
    lambda record: encode(record, separators=(",", ": ")),
    lambda record: encode(dict(reversed(record.items()))),
    lambda record: encode(record).replace("/", "\\/") + "\r",
    lambda record: encode(record | {"metadata": as_text(record["metadata"])}),
]


def results(path, digest, sid):
    return [
        sselog.turns(path),
        sselog.turns(path, sid=sid),
        transcripts(path, hash=digest),
        transcripts(path, event="turn.exec.*", sid=sid),
        list(sselog.read(path, hash=digest[:10])),
        list(sselog.read(path, event="*.stream_end")),
    ]


@cache
def clean(seed):
    """Some records, the ids to ask for, and the results."""
    digest = write_sample_log(path := Path("clean"), 2500, seed=seed)[8]
    records = stored(path)
    sid = next(r["sid"] for r in records if r["metadata"].get("user_msg_hash") == digest)
    if seed == 3:
        write(path, records := list(map(as_codex, records)))
    return records, (digest, sid), results(path, digest, sid)


@pytest.mark.filterwarnings("ignore:sselog skipped")
@pytest.mark.parametrize("writer", [encode, escape_letters], ids=["plain", "escaping"])
@pytest.mark.parametrize("seed", range(2))
def test_any_spelling_and_damage_gives_the_results_of_the_clean_log(seed, writer, tmp_path):
    records, ids, expected = clean(seed)
    chance = random.Random(seed)
    # Letters are escaped in all of a log, or nowhere.
    spellings = SPELLINGS if writer is encode else [escape_letters, escape_twice]
    with open(path := tmp_path / "log", "w", encoding="utf-8", newline="") as file:
        for record in records:
            text = writer(record)
            if record["event"].startswith(("turn.", "sselog.")) or chance.random() < 0.02:
                torn = writer(records[-1])[: chance.choice([0, 0, 30, 300, -5])]
                text = torn + chance.choice(spellings)(record)
            file.write(text + "\n")
    found = results(path, *ids)
    assert found == expected
    assert found[0] == rows_from_every_record(path)
    assert all(found[:3])
    assert len(list(sselog.read(path))) == len(records)


def test_many_unfinished_streams_give_the_same_rows(tmp_path):
    write_sample_log(tmp_path / "whole", 6000)
    kept = (tmp_path / "whole").read_bytes().splitlines(keepends=True)
    (tmp_path / "log").write_bytes(b"".join(line for line in kept if b"stream_end" not in line))
    turns = sselog.turns("log")
    assert sum(len(turn.streams) for turn in turns) > 30
    assert turns == rows_from_every_record("log")


def test_a_stream_with_neither_start_nor_end_in_the_log_makes_a_row(tmp_path):
    write_sample_log(tmp_path / "whole", 150)
    (tmp_path / "log").write_bytes(
        b"".join((tmp_path / "whole").read_bytes().splitlines(True)[80:])
    )
    turns = sselog.turns("log")
    assert [turn.outcome for turn in turns] == ["unfinished"] * 8
    assert turns == rows_from_every_record("log")


def test_the_last_records_are_those_that_reading_everything_ends_with(tmp_path):
    hashes = write_sample_log(tmp_path / "log", 4000)
    write_sample_log(tmp_path / "log.1", 500, seed=1)
    for filters in ({}, {"hash": hashes[0]}, {"event": "turn.*"}, {"grep": "naïve the"}):
        everything = list(sselog.read("log", **filters))
        for count in (3, 4200):
            assert last_records(Logs("log"), Filters.of(filters), count) == everything[-count:]


def test_memory_does_not_grow_with_the_records_of_a_stream_that_never_ends(agent, tmp_path):
    chat = agent.session("a")
    chat.prompt("Go on and on")
    running = chat.start()
    running.say("x" * 2**16)
    *opening, delta = agent.log.read_bytes().splitlines(keepends=True)
    with open(tmp_path / "log", "wb") as file:
        file.writelines(opening)
        file.writelines(delta.replace(b"xxxx", b"%04d" % number, 1) for number in range(2000))
    tracemalloc.start()
    [turn] = sselog.turns("log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (turn.streams[0].events, peak < 2000 * 2**16 / 2) == (2000, True)


@pytest.mark.parametrize("redact", [False, True])
def test_served_streams_that_move_give_the_same_turns_however_they_are_asked_for(redact, log_path):
    def endpoint(session, prompts):
        yield b"data: early\n\n"
        for number in range(prompts):
            session.prompt(f"Question {number} of {prompts}")
            session.answer("Up", "stream", ask=str(number))
            yield from ("Ans", b": keep-alive\n\n", "wer")

    with recording(log_path, redact=redact) as agent:
        for _ in range(3):  # the start of a file is always parsed
            agent.session("filler").log("turn.filler", text="x " * 2**15)
        for prompts, (named, sid) in enumerate([("a", "a"), (None, "b"), (None, "a")], 1):
            agent.serve(named, endpoint(agent.session(sid), prompts))
        running = agent.session("b").start()
        running.say("Still ", "running")
        everything = transcripts(agent.log, event="*")
        assert transcripts(log_path) == everything
        for each in everything:
            digest, sid = each.turn.user_msg_hash, each.turn.sid
            assert transcripts(log_path, sid=sid) == [t for t in everything if t.turn.sid == sid]
            assert digest is None or transcripts(log_path, hash=digest) == [each]


def fill(agent):
    """The start of a file is always parsed."""
    for _ in range(3):
        agent.session("filler").log("turn.filler", text="x " * 2**15)


@pytest.mark.parametrize("mark", ".:@ /é+")
def test_an_id_is_found_however_its_punctuation_is_escaped(mark, agent, tmp_path):
    fill(agent)
    digest = agent.session(sid := f"ann{mark}example").prompt("Hi")
    agent.session(sid).answer("Hello")
    agent.session("last").prompt("Bye")
    escaped = agent.log.read_text("utf-8").replace(sid, f"ann\\u{ord(mark):04x}example")
    (path := tmp_path / "escaped").write_text(escaped, "utf-8")
    for wanted in ({"sid": sid}, {"hash": digest}):
        assert [each.joined("text") for each in transcripts(path, **wanted)] == ["Hello"]
        assert len(list(sselog.read(path, **wanted))) == len(list(sselog.read(agent.log, **wanted)))


@pytest.mark.parametrize("spell", [*SPELLINGS[1:5], lambda record: encode(as_codex(record))])
def test_one_escaped_letter_is_found_in_a_log_that_another_program_wrote(spell, agent, tmp_path):
    fill(agent)
    for event in ("my.first", "my.rare", "my.last"):
        agent.session("chat").log(event)
    lines = [spell(record) + "\n" for record in stored(agent.log)]
    lines[-2] = lines[-2].replace("chat", "ch\\u0061t").replace("rare", "r\\u0061re")
    (path := tmp_path / "rewritten").write_bytes("".join(lines).encode())
    for wanted in ({"sid": "chat"}, {"event": "my.rare"}):
        assert "my.rare" in [record.event for record in sselog.read(path, **wanted)]


def test_an_event_of_a_stream_selects_its_turn_and_leaves_the_row_as_it_is(agent):
    fill(agent)
    chat, rare = agent.session("a"), b"event: rare\ndata: {}\n\n"
    for prompt, middle in (("Plain", "b"), ("Ended", rare)):
        chat.prompt(prompt)
        chat.answer("a", middle, "c", ask=prompt)
    chat.prompt("Running")
    running = chat.start()
    running.say("a", rare, "c")
    found = sselog.turns(agent.log, event="r?re")
    assert [(turn.prompt, turn.streams[0].events) for turn in found] == [
        ("Ended", 3),
        ("Running", 3),
    ]
    assert found == sselog.turns(agent.log)[-2:]


def test_each_hash_of_one_long_session_gives_its_turn_as_the_whole_session_does(agent):
    fill(agent)
    chat = agent.session("only")
    chat.log("turn.session_configured", model="gpt-5")
    for number in range(1, 13):
        chat.prompt(f"Question {number}")
        if number % 3:
            chat.answer(f"Answer {number}", ask=str(number))
        else:
            usage = {"input_tokens": 100 * number, "output_tokens": number}
            chat.log("turn.token_count", info={"total_token_usage": usage})
    whole = transcripts(agent.log, sid="only")
    assert (whole[-1].turn.model, whole[-1].turn.input_tokens) == ("gpt-5", 300)
    assert [transcripts(agent.log, hash=t.turn.user_msg_hash) for t in whole] == [
        [t] for t in whole
    ]
    [shown] = printed_json("show", whole[0].turn.user_msg_hash[:12], "--log", agent.log)
    assert shown["text"] == "Answer 1"


def test_a_hash_gives_the_records_of_its_turn_that_do_not_carry_it(agent):
    fill(agent)
    chat = agent.session("only")
    hashes = [chat.prompt(text, turn_id="1") for text in ("First", "And then")]
    chat.answer("Both")
    for digest in hashes:
        [shown] = printed_json("show", digest, "--log", agent.log)
        assert (shown["text"], shown["streams"]) == ("Both", 1)


@pytest.mark.parametrize("at", range(5))
def test_one_escaped_record_is_found_among_the_recorders_own(at, agent, tmp_path):
    fill(agent)
    chat = agent.session("chat")
    digests = [chat.prompt("Answered")]
    chat.answer("Yes")
    digests.append(chat.prompt("Alone in its turn"))
    agent.session("last").prompt("Bye")
    lines = agent.log.read_text("utf-8").splitlines(keepends=True)
    number = len(lines) - 7 + at

    def with_escaped(*ids):
        line = lines[number]
        for each in ids:
            line = line.replace(each, f"\\u{ord(each[0]):04x}{each[1:]}")
        assert line != lines[number]
        (tmp_path / "escaped").write_text("".join([*lines[:number], line, *lines[number + 1 :]]))
        return tmp_path / "escaped"

    def places(path, **wanted):
        return [(record.flow_id, record.data_count) for record in sselog.read(path, **wanted)]

    for wanted in ({"sid": "chat"}, *({"hash": digest} for digest in digests)):
        assert places(with_escaped("chat", *digests), **wanted) == places(agent.log, **wanted)
        for ids in (["chat"], digests):
            assert transcripts(with_escaped(*ids), **wanted) == transcripts(agent.log, **wanted)
