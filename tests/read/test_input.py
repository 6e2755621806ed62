"""Files as they really come give the same records as a clean one."""

import bz2
import gzip
import json
import lzma
import random
import subprocess
import tracemalloc
from datetime import timedelta

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import sselog
from read.agent import recording
from read.logs import START, conversation, encode, findings, write, write_sample_log
from sselog.errors import SselogError, UnreadableLogError
from sselog.read.record import parse_line
from support import program, run_python

RECORDS = conversation().records
LONG = [record | {"ctx": encode("é" * 20_000)} for record in RECORDS]  # many reads of a file


def forms_of(records):
    text = "".join(encode(record) + "\n" for record in records)
    clean = text.encode()
    return {
        "bom": b"\xef\xbb\xbf" + clean,
        "crlf": clean.replace(b"\n", b"\r\n"),
        "cr": clean.replace(b"\n", b"\r"),
        "blank lines": b"\n" + clean.replace(b"\n", b"\n \n"),
        "commas between lines": clean.replace(b"\n", b",\n"),
        "no final newline": clean[:-1],
        "joined with boms": clean.replace(b"\n", b"\n\xef\xbb\xbf"),
        "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
        "utf-16 big-endian, no bom": text.encode("utf-16-be"),
        "utf-32": text.encode("utf-32"),
        "sorted and spaced": "\n".join(json.dumps(r, sort_keys=True) for r in records).encode(),
        "indented": "\n".join(json.dumps(r, indent=2) for r in records).encode(),
        "indented array in utf-16": json.dumps(records, indent=4).encode("utf-16"),
        "array on one line": encode(records).encode(),
        "gzip in two members": gzip.compress(clean[:999]) + gzip.compress(clean[999:]),
        "bzip2": bz2.compress(clean),
        "xz": lzma.compress(clean),
        "zstd": zstandard.compress(clean),
    }


FORMS = forms_of(RECORDS)
CLEAN = FORMS["no final newline"] + b"\n"


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "clean" / "log.jsonl", RECORDS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forms", [FORMS, forms_of(LONG)], ids=["short", "long"])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_like_the_clean_file(form, forms, clean, tmp_path):
    (tmp_path / "other").write_bytes(forms[form])
    assert [r.line for r in sselog.read("other")] == [r["line"] for r in RECORDS]
    assert sselog.turns("other") == sselog.turns(clean)
    assert findings("other") == []


@pytest.mark.parametrize("options", [["."], ["-s", "."], ["-acS", "."]])
def test_what_jq_prints_reads_like_the_clean_file(options, clean, tmp_path):
    (tmp_path / "other").write_bytes(subprocess.check_output([program("jq"), *options, clean]))
    assert list(sselog.read("other")) == list(sselog.read(clean))


def test_a_record_glued_to_one_torn_anywhere_is_recovered():
    torn, good = (encode(record).encode() for record in RECORDS[2:4])
    for cut in range(1, len(torn)):
        records, problem = parse_line(torn[:cut] + good)
        assert ([record.raw for record in records], bool(problem)) == ([good], True)
    records, problem = parse_line(torn + good)
    assert ([record.raw for record in records], problem) == ([torn, good], None)


def test_damaged_lines_are_skipped_and_counted(tmp_path):
    lines = CLEAN.split(b"\n")
    lines[3:3] = [lines[3][:50], b"\0\0\0", b"[1]", b'{"event":1}', b"\xff\xfe"]
    (tmp_path / "log").write_bytes(b"\n".join(lines))
    with pytest.warns(UserWarning, match="skipped 5 damaged lines in log"):
        assert len(list(sselog.read("log"))) == len(RECORDS)
    with pytest.warns(UserWarning, match="skipped 5 damaged lines in log"):
        assert len(sselog.turns("log", grep="i")) == 3
    for reader in (sselog.turns, sselog.to_arrow, sselog.to_pandas):
        with pytest.warns(UserWarning, match="5 damaged") as caught:
            reader("log")
        assert caught[0].filename == __file__


def test_a_damaged_object_in_indented_json_costs_only_itself(tmp_path):
    objects = [json.dumps(record, indent=2) for record in RECORDS]
    objects[3] = objects[3][:40]
    (tmp_path / "log").write_text("\n".join(objects))
    with pytest.warns(UserWarning, match="1 damaged line"):
        assert len(list(sselog.read("log"))) == len(RECORDS) - 1
    assert findings("log")[0] == ("damaged", "\n".join(objects[:3]).count("\n") + 2)


def test_a_cut_off_archive_gives_what_it_has(tmp_path):
    write_sample_log(tmp_path / "plain", 300)
    packed = gzip.compress((tmp_path / "plain").read_bytes())
    (tmp_path / "log.gz").write_bytes(packed[: len(packed) // 2])
    with pytest.warns(UserWarning, match="1 damaged line"):
        found = list(sselog.read("log.gz"))
    assert 20 < len(found) < 300
    assert found == list(sselog.read("plain"))[: len(found)]


def test_a_log_that_starts_with_a_hole_is_still_utf8(tmp_path):
    (tmp_path / "log").write_bytes(bytes(5000) + b"\n" + CLEAN)
    with pytest.warns(UserWarning, match="1 damaged line"):
        assert len(list(sselog.read("log"))) == len(RECORDS)


def test_a_line_past_the_limit_is_skipped_in_bounded_memory(tmp_path):
    with open(tmp_path / "log", "wb") as file:
        file.write(CLEAN + b'{"event":"')
        file.seek(200 * 2**20)
        file.write(b"\n" + CLEAN.replace(b"2026-", b"2027-"))
    tracemalloc.start()
    with pytest.warns(UserWarning, match="1 damaged line"):
        found = len(list(sselog.read("log")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 2 * len(RECORDS)
    assert peak < 42 * 2**20  # the limit is 32 MiB


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,age\nAda,36\n", "line 1: not JSON"),
        (b"data: {}\n\n", "line 1: not JSON"),
        (b'{"level":"info","msg":"hi"}\n', "`event`, `t` or `line` is missing"),
        (random.Random(1).randbytes(5000), "not an SSE log"),
    ],
)
def test_a_file_that_is_no_log_is_refused(content, cause, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(SselogError, match=cause):
        sselog.turns("file")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("gone.jsonl", "no log at gone"),
        (".", "holds no"),
        ("*.x", "no file matches"),
        ("", "empty"),
    ],
)
def test_missing_input_is_named_at_the_call(path, cause):
    with pytest.raises(UnreadableLogError, match=cause):
        sselog.read(path)


@pytest.mark.parametrize(
    "source",
    [
        "import sselog.read.api; api = sselog.read.api",
        "import sselog; sselog.turns; api = sselog.read.api",
        "import sselog.read.api as api, sselog",
        "from sselog.read import api; import sselog",
    ],
)
def test_the_types_are_found_by_any_import_and_read_stays_a_function(source):
    done = run_python(f"{source}; print(api.Record.__name__, sselog.read is api.read)")
    assert (done.stdout, done.stderr) == ("Record True\n", "")


def test_an_empty_file_is_an_empty_log(tmp_path):
    (tmp_path / "log").touch()
    assert (list(sselog.read("log")), sselog.turns("log")) == ([], [])


@pytest.mark.parametrize(
    "names",
    [
        ["a.20260301T090000.000000Z.jsonl.gz", "a.20260301T090001.000000Z.jsonl", "a.jsonl"],
        ["a.jsonl.10.gz", "a.jsonl.2.gz", "a.jsonl.1"],
        ["a.jsonl-20260228.gz", "a.jsonl-20260301", "a.jsonl"],
    ],
)
@pytest.mark.parametrize("given", ["logs/a.jsonl", "logs", "logs/a*", ["logs/a.jsonl", "logs"]])
def test_rotated_files_come_oldest_first_and_once(names, given, tmp_path):
    for number, name in enumerate(names):
        path = write(tmp_path / "logs" / name, RECORDS[number * 8 : number * 8 + 8])
        if name.endswith(".gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))
    assert [record.t for record in sselog.read(given)] == [record["t"] for record in RECORDS]


def test_a_file_that_is_compressed_after_it_was_listed_is_still_read(tmp_path):
    write(tmp_path / "a.20260301T090000.000000Z.jsonl", RECORDS[:5])
    later = write(tmp_path / "a.20260301T090001.000000Z.jsonl", RECORDS[5:])
    records = sselog.read("a.jsonl")
    next(records)
    later.with_suffix(".jsonl.gz").write_bytes(gzip.compress(later.read_bytes()))
    later.unlink()
    assert len(list(records)) == len(RECORDS) - 1


def test_several_hosts_merge_by_time_and_other_files_are_noted(tmp_path):
    times = []
    for host in (0, 1):
        with recording(tmp_path / f"host-{host}.jsonl") as agent:
            for number in (host, host + 2):
                agent.session("same").prompt(str(number))
            found = agent.timed(START + timedelta(milliseconds=50 * host))
        write(tmp_path / "fleet" / f"r{host}" / "l.jsonl", found)
        times += [record["t"] for record in found]
    (tmp_path / "fleet" / "notes.jsonl").write_text('{"a":1}\n')
    with pytest.warns(UserWarning, match=r"skipped fleet/notes\.jsonl: it is not an SSE log"):
        assert [record.t for record in sselog.read("fleet")] == sorted(times)
    assert [turn.prompt for turn in sselog.turns("fleet/r*")] == ["0", "1", "2", "3"]


def test_the_default_log_is_the_one_in_the_settings(clean, monkeypatch):
    monkeypatch.setenv("SSELOG_PATH", str(clean))
    assert len(sselog.turns()) == 3


@settings(max_examples=150)
@given(st.binary(max_size=40), st.integers(0, 400))
def test_no_bytes_in_a_line_raise(junk, at):
    line = encode(RECORDS[2]).encode()
    records, problem = parse_line(line[:at] + junk + line[at:])
    assert records or problem
