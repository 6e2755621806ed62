import json
import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from unittest import mock

import pytest

from read.agent import amend, recording
from read.logs import chunk, conversation, write
from sselog.cli import main
from sselog.cli.render.terminal import safe
from support.cli import invoke

HOSTILE = "\x1b]0;title\x07\x9b2J\r\u202e[red]x[/red]"


@pytest.fixture
def log(log_path):
    return conversation().save(log_path)


def rows_of(command):
    return list(map(json.loads, invoke(f"{command} --json").stdout.splitlines()))


def on_a_terminal(*arguments, **env):
    def read():
        output = b""
        with open(ours, "rb", 0) as screen, suppress(OSError):  # how Linux ends its output
            while chunk := screen.read(2**16):
                output += chunk
        return output.decode().replace("\r\n", "\n")

    ours, theirs = pty.openpty()
    with (
        ThreadPoolExecutor() as pool,
        open(theirs, "w", encoding="utf-8") as terminal,
        redirect_stdout(terminal),
        mock.patch.dict(os.environ, {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "200", **env}),
        mock.patch("sys.argv", ["sselog", *map(str, arguments)]),
    ):
        shown = pool.submit(read)
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    return shown.result()


def test_json_is_the_row_with_text_and_tool_calls(log):
    row = rows_of(f"turns --log {log}")[0]
    [shown] = rows_of(f"show {row['user_msg_hash'][:7]} --log {log}")
    assert shown.items() >= row.items()
    assert shown["text"] == "A header is missing: café.h"
    assert [(c["name"], c["arguments"], c["result"]) for c in shown["tool_calls"]] == [
        ("shell", {"command": "make"}, "foo.h: not found")
    ]


@pytest.mark.parametrize(
    ("given", "prompts"),
    [("42", ["Why does the build fail?", "Fix it"]), ("t-42__turn_2", ["Fix it"])],
)
def test_an_id_can_be_a_session_or_a_flow(given, prompts, log):
    assert [each["prompt"] for each in rows_of(f"show {given} --log {log}")] == prompts


@pytest.mark.parametrize(("given", "cause"), [("chat", "ambiguous"), ("f" * 64, "no hash or")])
def test_an_id_must_fit_exactly_one(given, cause, log):
    assert cause in invoke(f"show {given} --log {log}", code=2).stderr


def test_the_last_turn_is_the_one_that_began_last(log_path):
    with recording(log_path) as agent:
        slow, quick = agent.session("slow"), agent.session("quick")
        slow.prompt("First")
        quick.prompt("Second")
        slow.answer("Late")
    assert [each["prompt"] for each in rows_of(f"show --log {log_path}")] == ["Second"]


@pytest.mark.parametrize(
    "command", [["show"], ["show", "--markdown"], ["show", "--json"], ["tail"], ["tail", "--raw"]]
)
def test_logged_text_cannot_control_the_terminal(command, log_path):
    with recording(log_path) as agent:
        session = agent.session(HOSTILE)
        session.prompt(HOSTILE)
        call = chunk(call=("1", HOSTILE, HOSTILE)) | {"model": HOSTILE}
        session.answer(HOSTILE, call, model=HOSTILE)
        session.log(f"turn.{HOSTILE}", text=HOSTILE)
        found = agent.timed()
    amend(found[-2], outcome=HOSTILE)  # as only a forged log has it
    output = on_a_terminal(*command, "--log", write(log_path, found))
    uncoloured = re.sub(r"\x1b\[[\d;]*m", "", output)
    assert safe(uncoloured) == uncoloured
    assert "[red]x[/red]" in output
    assert (output != uncoloured) == (len(command) == 1)


def test_no_color_is_honoured(log):
    output = on_a_terminal("show", "--log", log, NO_COLOR="1")
    assert "Autumn moon" in output
    assert "\x1b" not in output


def test_logged_markdown_stays_in_its_place(log_path):
    with recording(log_path) as agent:
        session = agent.session("a")
        session.prompt("<script>x</script> and `<b>`")
        session.answer("```html\n<i>", chunk(call=("1", "write", "````")))
    output = invoke(f"show --markdown --log {log_path}").stdout
    assert "> &lt;script>x&lt;/script> and `<b>`\n" in output
    assert "```html\n<i>\n```\n" in output
    assert "`````\n````\n`````\n" in output
