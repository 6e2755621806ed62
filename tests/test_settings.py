import dataclasses
from pathlib import Path

import pytest

import sselog
from sselog import Settings
from sselog.settings import load_prices
from support.cli import invoke


def test_arguments_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    Path("sselog.toml").write_text('ver = "file"\nsid_key = "file"\nreceipt_prefix = "file"')
    monkeypatch.setenv("SSELOG_VER", "variable")
    monkeypatch.setenv("SSELOG_SID_KEY", "variable")
    monkeypatch.setenv("SSELOG_RECEIPT_PREFIX", "")
    settings = Settings.load(ver="argument")
    assert (settings.ver, settings.sid_key, settings.receipt_prefix) == (
        "argument",
        "variable",
        "file",
    )
    assert settings.path.name == "sse_lines.jsonl"
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.ver = "changed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_named_file_is_read_as_saved_with_paths_relative_to_it(tmp_path, monkeypatch, encoding):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/a.toml").write_bytes(
        'path = "é.jsonl"\r\nrotate_bytes = "1G"'.encode(encoding)
    )
    monkeypatch.setenv("SSELOG_CONFIG", "etc/a.toml")
    settings = Settings.load()
    assert (settings.path, settings.rotate_bytes) == (tmp_path / "etc/é.jsonl", 2**30)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"durabilty": "write"}, "unknown setting durabilty; try durability"),
        ({"durability": "disk"}, "durability: expected one of queue, write, fsync, got 'disk'"),
        ({"max_sessions": 0}, "max_sessions: expected at least 1"),
        ({"max_queue_bytes": "lots"}, "max_queue_bytes: expected a size"),
        ({"session_idle": float("nan")}, "session_idle: expected a duration"),
        ({"passthrough": "maybe"}, "passthrough: expected true or false"),
        ({"redact_patterns": "("}, "redact_patterns: not a regular expression"),
        ({"redact": "email"}, "redact: expected credentials, secrets"),
        ({"path": ""}, "path: expected a file's path"),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        Settings.load(**given)


def test_a_bad_source_is_named(monkeypatch):
    monkeypatch.setenv("SSELOG_OVERFLOW", "spill")
    with pytest.raises(ValueError, match="SSELOG_OVERFLOW"):
        Settings.load()
    Path("sselog.toml").write_text("ver = ")
    with pytest.raises(ValueError, match=r"sselog\.toml is not valid TOML"):
        Settings.load()
    monkeypatch.setenv("SSELOG_CONFIG", "absent.toml")
    with pytest.raises(ValueError, match=r"absent\.toml: No such file"):
        Settings.load()


def test_the_users_own_file_holds_in_every_folder_below_the_projects(tmp_path):
    (folder := tmp_path / ".config" / "sselog").mkdir(parents=True)
    own = 'ver = "user"\nsid_key = "user"\npath = "all.jsonl"\nprices.m = {input = 1, output = 2}'
    (folder / "sselog.toml").write_text(own)
    Path("sselog.toml").write_text('ver = "project"')
    settings = Settings.load()
    assert (settings.ver, settings.sid_key) == ("project", "user")
    assert (settings.path, load_prices()["m"]["output"]) == (folder / "all.jsonl", 2)
    (folder / "sselog.toml").write_text("rotate_bytes = true")
    with pytest.raises(ValueError, match=r"\.config/sselog/sselog\.toml"):
        Settings.load()


def test_a_user_with_no_home_folder_can_record_to_a_named_log(log_path, monkeypatch):
    def no_such_user(uid):
        raise KeyError(uid)

    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", no_such_user)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    with sselog.Recorder(log_path) as rec:
        rec.session("s").user_message("Hello")
    assert [turn.prompt for turn in sselog.turns(log_path)] == ["Hello"]
    assert load_prices() == {}
    with pytest.raises(ValueError, match=r"no home folder .* SSELOG_PATH"):
        Settings.load()


def test_a_change_to_the_users_own_file_calls_for_a_restart(tmp_path, log_path):
    (folder := tmp_path / ".config" / "sselog").mkdir(parents=True)
    with sselog.Recorder(log_path):
        (folder / "sselog.toml").write_text('content = "none"')
        assert "content changed" in invoke(f"status --log {log_path}", code=1).stdout
        Path("sselog.toml").write_text('content = "full"')
        assert "current" in invoke(f"status --log {log_path}").stdout
