import json
import os
import subprocess
from pathlib import Path

import pytest

import sselog
from sselog.features.drift.status_file import live_notes, read_note
from sselog.features.drift.verdict import judge
from support import payload, python_command, wait_until
from support.cli import command_line
from support.logs import written

FILES = {
    "sselog.toml": 'ver = "1"\nredact = ["emails", "cards"]\nrequests = "full"\n',
    "agent.toml": 'model = "m"\n[limits]\nturns = 3\n',
    "agent.json": '{"a": 1, "b": [1, 2]}',
    ".env": "A=1\nB=2\n",
    "agent.yaml": "a: 1\nb: |\n  text\n",
    "prompt.md": "Be brief.\n",
}
SAME = [
    ("sselog.toml", '# why\nrequests = "full"\nredact = "cards, emails"\nver = "1"\n'),
    ("sselog.toml", FILES["sselog.toml"] + 'rotate_bytes = "256M"\nsession_idle = "24h"'),
    ("sselog.toml", FILES["sselog.toml"] + 'shape_log = ""\nredact_patterns = []\n'),
    ("sselog.toml", FILES["sselog.toml"] + 'path = "other.jsonl"\nsid_key = "overridden"'),
    ("sselog.toml", FILES["sselog.toml"] + "shape_log_max = 5"),
    ("agent.toml", 'limits = {turns = 3}  # same\ntools = []\nmodel = "m"'),
    ("agent.json", '{\n "b": [1, 2], "a": 1.0, "c": null}'),
    (".env", '# comment\nexport B="2"\nA=1 # one\nC=\n'),
    ("prompt.md", "\ufeffBe brief.\r\n"),
    ("agent.yaml", "# why\nb: |\n  text\na: 1 # one\n"),
    ("absent.md", ""),
]
CHANGED = [
    ("sselog.toml", FILES["sselog.toml"].replace('"1"', '"2"'), "ver"),
    ("sselog.toml", FILES["sselog.toml"] + 'shape_log = "s"', "shape_log"),
    ("sselog.toml", FILES["sselog.toml"] + 'rotate_bytes = "off"', "rotate_bytes"),
    ("sselog.toml", FILES["sselog.toml"] + 'redact_identifiers = ["A"]', "redact_identifiers"),
    ("sselog.toml", FILES["sselog.toml"] + "[config]\na = 1", "config"),
    ("agent.json", '{"a": 1, "b": [2, 1]}', "agent.json"),
    ("prompt.md", "Be brief.\n# Or not\n", "prompt.md"),
    ("absent.md", "now here", "absent.md"),
    ("new.txt", "now here", "*.txt"),
    (".env", 'A=1\nB="2\nmore"', ".env"),
]


@pytest.fixture
def start(log_path, monkeypatch):
    monkeypatch.setenv("SSELOG_SID_KEY", "chat")
    for name, text in FILES.items():
        Path(name).write_text(text)
    return lambda **more: sselog.Recorder(log_path, watch=[*FILES, "absent.md", "*.txt"], **more)


def verdict(log_path):
    return judge(read_note(next(live_notes(log_path))))


def config_hash(rec):
    with rec:
        rec.session("s").emit("turn.x")
        return payload(written(rec, "sselog.session_start")[-1])["config_hash"]


@pytest.mark.parametrize(("name", "text"), SAME, ids=range(len(SAME)))
def test_an_edit_that_changes_nothing_needs_no_restart(start, log_path, name, text):
    running = start()
    Path(name).write_text(text)
    assert verdict(log_path) == ("current", [])
    assert config_hash(running) == config_hash(start())


@pytest.mark.parametrize(("name", "text", "what"), CHANGED, ids=range(len(CHANGED)))
def test_a_real_change_needs_a_restart(start, log_path, name, text, what):
    running = start()
    Path(name).write_text(text)
    state, (reason,) = verdict(log_path)
    assert (state, reason.endswith(f"{what} changed")) == ("restart required", True)
    assert config_hash(running) != config_hash(start())


@pytest.mark.parametrize(
    ("name", "text"),
    [("sselog.toml", "ver ="), ("sselog.toml", "overflow = 1"), ("agent.json", "{")],
)
def test_a_file_that_has_become_invalid_is_reported(start, log_path, name, text):
    with start():
        Path(name).write_text(text)
        done = command_line("status", "--log", log_path)
    assert (done.code, "invalid" in done.stdout, name in done.stdout) == (1, True, True)


def test_the_agents_config_counts_and_no_secret_is_stored(start, log_path):
    with start(config={"key": "hush", "n": {1, 2}}, redact_identifiers=["hush"]) as rec:
        rec.session("s").emit("turn.x")
        rec.flush()
        assert [path.name for path in log_path.parent.iterdir() if "hush" in path.read_text()] == []
        assert "hush" not in repr(rec.settings)
    assert list(log_path.parent.iterdir()) == [log_path]
    hashes = [
        config_hash(start(config=config))
        for config in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2})
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_live_writers_are_shown_and_dead_ones_are_not_even_if_their_pid_lives(log_path):
    def writers():
        return json.loads(command_line("status", "--log", log_path, "--json").stdout)["writers"]

    source = """
        import os, sys, sselog
        rec = sselog.Recorder(sys.argv[1], ver="v1")
        rec.session("s").emit("turn.x")
        os.fork()  # a child that outlives it must not keep it alive
        sys.stdin.read()
    """
    with subprocess.Popen(python_command(source, log_path), stdin=subprocess.PIPE) as process:
        (shown,) = wait_until(lambda: [each for each in writers() if each["sessions"]])
        assert [shown[key] for key in ("pid", "cwd", "ver", "dropped", "state")] == [
            process.pid,
            os.getcwd(),
            "v1",
            0,
            "current",
        ]
        (note,) = log_path.parent.glob(".*.writer")
        process.kill()
        process.wait()
        note.write_text(note.read_text().replace(str(process.pid), str(os.getpid())))
        assert (writers(), note.exists()) == ([], False)
