"""Erasure reaches folders, logrotate's copies, exports, and what a live writer adds."""

import bz2
import gzip
import lzma
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import pytest
from structlog.contextvars import bound_contextvars

import sselog
from sselog.sink import rewrite
from support.cli import invoke
from support.requests import asking, message, sending, tools


def two_users(log, **settings):
    with sending(log, **settings) as sender:
        for number, user in enumerate(["private", "public"] * 2):
            with bound_contextvars(user_id=user):
                body = asking([message("user", 900, f"{user} {number}")], tools=tools(3))
                sender.send(body, "shared" if number < 2 else f"{user}-chat")


def users_in(path):
    return [turn.tags["user_id"] for turn in sselog.turns(path)]


def rows_in(export):
    tables = sorted(each for each in Path(export).iterdir() if each.is_dir())
    return {table.name: pq.read_table(table).to_pylist() for table in tables}


@pytest.mark.filterwarnings("ignore:sselog skipped")
def test_a_folder_stands_for_every_log_in_it_and_for_nothing_else():
    two_users("logs/a.jsonl")
    two_users("logs/host/b.jsonl", rotate_bytes="8K")
    other = Path("logs/orders.jsonl")
    other.write_text(text := '{"t":"2001-01-01T00:00:00Z","sid":"shared"}\n')
    invoke("prune --log logs --tag user_id=private --older-than 30d")
    assert users_in("logs") == ["public"] * 4
    invoke("prune --log logs --sid shared")
    assert {turn.sid for turn in sselog.turns("logs")} == {"public-chat"}
    assert other.read_text() == text


@pytest.mark.parametrize(("suffix", "packer"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_logrotates_copies_are_erased_too(log_path, suffix, packer):
    two_users(log_path)
    Path(f"{log_path}.2{suffix}").write_bytes(packer.compress(log_path.read_bytes()))
    log_path.unlink()
    two_users(log_path)
    log_path.rename(f"{log_path}.1")
    invoke(f"prune --log {log_path} --tag user_id=private")
    assert users_in(log_path) == ["public"] * 4


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_an_erased_export_is_the_export_of_the_erased_log(log_path, envelope):
    two_users(log_path, envelope=envelope)
    invoke(f"export before --log {log_path} --text")
    whole = rows_in("before")
    assert "would erase" in invoke("prune --log before --tag user_id=private --dry-run").stdout
    assert rows_in("before") == whole
    invoke("prune --log . --tag user_id=private")
    invoke(f"export after --log {log_path} --text")
    before, after = rows_in("before"), rows_in("after")
    assert "private" in str(whole["answers"])
    assert "private" not in str(before)
    for table in ("turns", "streams", "answers"):
        assert sorted(map(str, before[table])) == sorted(map(str, after[table]))
        assert len(before[table]) == 2
    assert [row["data"] for row in before["events"]] == [row["data"] for row in after["events"]]
    invoke("prune --log before --sid public-chat")
    assert [row["sid"] for row in rows_in("before")["turns"]] == ["shared"]
    assert "is an export" in invoke("prune --log before --older-than 1s", 2).stderr


def test_turns_that_begin_during_an_erasure_stay_whole(log_path):
    with sselog.Recorder(log_path) as rec:
        room = rec.session("room")
        room.user_message("First", user_id="private")
        assert rec.flush()
        rewrite_active = rewrite.rewrite_active

        def after_two_more_turns(*arguments, **options):
            for user in ("public", "private"):
                with rec.session("room", tags={"user_id": user}) as session:
                    session.user_message("Later")
            assert rec.flush()
            return rewrite_active(*arguments, **options)

        with mock.patch.object(rewrite, "rewrite_active", after_two_more_turns):
            invoke(f"prune --log {log_path} --tag user_id=private")
    assert users_in(log_path) == ["public", "private"]
    invoke(f"prune --log {log_path} --tag user_id=private")
    assert users_in(log_path) == ["public"]
    invoke(f"verify --log {log_path}")


def test_the_next_erasure_takes_the_rest_of_an_answer_that_was_under_way(log_path):
    with sselog.Recorder(log_path) as rec, rec.session("s") as session:
        session.user_message("Mine", user_id="private")
        answer = iter(rec.stream(iter([b"data: Secret start\n\n", b"data: Secret end\n\n"])))
        next(answer)
        assert rec.flush()
        invoke(f"prune --log {log_path} --tag user_id=private")
        list(answer)
    assert "Secret end" in log_path.read_text()
    invoke(f"prune --log {log_path} --tag user_id=private")
    assert "Secret" not in log_path.read_text()
