import json

from read.logs import conversation, run, write


def test_a_sound_log_exits_with_0(log_path):
    result = run("verify", "--log", conversation().save(log_path))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[-1].startswith("OK: 22 records")


def test_findings_name_their_file_and_line_and_exit_with_1(log_path):
    records = conversation().records
    rotated = write(log_path.with_suffix(".jsonl.1"), records[:4] + records[5:10])
    write(log_path, records[10:]).write_bytes(log_path.read_bytes() + b"junk\n")
    result = run("verify", "--json", "--log", log_path)
    *found, summary = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert [(each["kind"], each["file"], each["line"]) for each in found] == [
        ("damaged", str(log_path), 13),
        ("gap", str(rotated), 5),
    ]
    assert summary["bytes"] == rotated.stat().st_size + log_path.stat().st_size - len("junk\n")
    assert sum(event["records"] for event in summary["events"]) == 21
