"""`sselog --help` lists every command under the thing that people do with it."""

import pkgutil
import re

import sselog.cli
from support.cli import invoke


def listed_commands():
    panels = re.findall(r"╭─ ([\w ]+) ─+╮(.*?)╰", invoke("--help").stdout, re.DOTALL)
    return [
        (title, re.findall(r"^│ (\w+)", rows, re.MULTILINE))
        for title, rows in panels
        if title != "Options"
    ]


def test_the_commands_are_grouped_by_what_people_do():
    assert listed_commands() == [
        ("Record", ["run", "proxy", "record"]),
        ("Watch", ["tail", "ui", "turns", "show", "report"]),
        ("Ask why", ["why", "request", "sql", "export", "otel"]),
        ("Test", ["extract", "replay"]),
        ("Upkeep", ["prune", "verify", "status", "receipts", "shapes"]),
    ]


def test_no_command_is_left_out():
    modules = pkgutil.iter_modules(sselog.cli.__path__)
    commands = {each.name for each in modules if not each.ispkg and each.name[0] != "_"}
    assert commands == {name for _, names in listed_commands() for name in names}


def test_a_commands_details_come_after_its_options():
    text = invoke("proxy --help").stdout
    assert text.index("Relay and record") < text.index("--upstream") < text.index("NO_PROXY")
