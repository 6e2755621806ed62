import json
import subprocess
import sys

import sselog
from support import ROOT, sselog_cli
from support.cli import command_line


def run(sample, *arguments, **options):
    command = [sys.executable, ROOT / "samples" / sample, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_the_agents_log_shows_what_the_agent_did_not_notice(log_path):
    run("agent.py", log_path)
    turns = sorted(sselog.turns(log_path), key=lambda turn: (turn.sid, turn.turn_id))
    assert [(turn.outcome, turn.retries) for turn in turns] == [
        ("complete", 0), ("complete", 1), ("complete", 0), ("length", 0), ("truncated", 0),
    ]  # fmt: skip
    assert command_line("verify", "--log", log_path).code == 0


def test_the_tool_loop_passes_offline_and_diverges_on_a_changed_prompt():
    shown = run("replay_offline.py")
    assert "same answer: True unused: []" in shown
    assert 'differs in messages: recorded [{"content":"Which tests fail?"' in shown
    assert 'now [{"content":"Which tests pass?"' in shown


def test_a_hooks_receipt_is_observed_by_its_next_run(log_path, tmp_path):
    hook = json.dumps({"session_id": "s", "transcript_path": "transcript.jsonl"})
    context = run("receipt_hook.py", log_path, input=hook)
    (tmp_path / "transcript.jsonl").write_text(json.dumps({"type": "user", "content": context}))
    run("receipt_hook.py", log_path, input=hook)
    listed = command_line("receipts", "--log", log_path, "--json").stdout.splitlines()
    assert [json.loads(line)["level"] for line in listed] == ["observed", "emitted"]


def test_drift_is_noticed():
    before, after = run("config_drift.py").split("PID")[1:]
    assert ("current" in before, "restart required" in after) == (True, True)


def test_the_containers_stdout_is_a_log():
    done = sselog_cli("show", "--log", "-", "--json", input=run("container.py"), text=True)
    assert json.loads(done.stdout)["text"] == "Done."


def test_each_tool_round_of_a_turn_keeps_its_own_logged_result(rec, log_path):
    session = rec.session("s")
    session.user_message("go")
    for call_id in "ab":
        call = {"index": 0, "id": call_id, "function": {"name": "run_tests", "arguments": "{}"}}
        list(session.stream([{"choices": [{"delta": {"tool_calls": [call]}}]}]))
        session.emit("turn.exec.end", call_id=call_id, stdout=f"out {call_id}")
    rec.flush()
    calls = json.loads(command_line("show", "--json", "--log", log_path).stdout)["tool_calls"]
    assert [(call["name"], call["result"]) for call in calls] == [
        ("run_tests", "out a"),
        ("run_tests", "out b"),
    ]
