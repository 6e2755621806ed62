"""The pytest plugin, in runs of pytest inside this one."""

import sys
from pathlib import Path

import pytest

from support.servers import chat_answer

LOG = Path("recorded", "hello.jsonl")
TEST = """
import httpx2, pytest

def test(sselog_replay, sselog_capture):
    sselog_replay("recorded/hello.jsonl")
    body = {{"model": "m", "stream": True, "messages": [{{"role": "user", "content": "Hello"}}]}}
    assert "Teal" in httpx2.post("{url}/chat/completions", json=body).text
    assert sselog_capture.events()[:2] == ["turn.user_message", "chat.completion.chunk"]
    assert [turn.outcome for turn in sselog_capture.turns()] == ["complete"]
    {ending}
"""


def run_pytest(server, *flags, ending=""):
    Path("test_of_a_user.py").write_text(TEST.format(url=server.url, ending=ending))
    alone = ["--disable-plugin-autoload", "-p", "sselog.pytest_plugin", "--import-mode=importlib"]
    try:
        return pytest.main([*alone, "--assert=plain", "--capture=no", *flags])
    finally:
        del sys.modules["test_of_a_user"]


def test_a_missing_log_is_recorded_only_when_the_flag_asks(server, capsys):
    server.reply(*chat_answer("Teal"))
    assert (run_pytest(server), server.requests) == (pytest.ExitCode.TESTS_FAILED, [])
    assert "To record it, run pytest --sselog-record" in capsys.readouterr().out
    assert run_pytest(server, "--sselog-record") == pytest.ExitCode.OK
    recorded = LOG.read_bytes()
    assert run_pytest(server) == run_pytest(server, "--sselog-record") == pytest.ExitCode.OK
    assert (len(server.requests), LOG.read_bytes()) == (1, recorded)
    assert list(LOG.parent.iterdir()) == [LOG]


@pytest.mark.parametrize("ending", ["assert False", "raise KeyboardInterrupt", "pytest.skip()"])
def test_a_test_that_does_not_pass_leaves_no_log(server, ending):
    server.reply(*chat_answer("Teal"))
    run_pytest(server, "--sselog-record", ending=ending)
    assert (len(server.requests), LOG.parent.exists()) == (1, False)


def test_a_recording_that_would_not_replay_fails_its_test(server, monkeypatch, capsys):
    monkeypatch.setenv("SSELOG_MAX_EVENT_BYTES", "4K")
    server.reply(*chat_answer("Teal" * 2000))
    assert run_pytest(server, "--sselog-record") == pytest.ExitCode.TESTS_FAILED
    assert ("cut by max_event_bytes" in capsys.readouterr().out, LOG.exists()) == (True, False)
