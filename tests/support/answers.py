"""What the commands say about the calls in a log."""

import json

import sselog
from support.cli import command_line


def reply_json(server, body, **headers):
    server.reply(json.dumps(body).encode(), content_type="application/json", **headers)


def turns_in(rec):
    assert rec.flush()
    return sselog.turns(rec.settings.path)


def said_in(log):
    """The latest turn's answer, outcome and tokens."""
    turn = json.loads(command_line("show", "--json", "--log", log).stdout)
    return turn["text"], turn["outcome"], turn["input_tokens"], turn["output_tokens"]


def said(rec):
    assert rec.flush()
    return said_in(rec.settings.path)


def shown(rec):
    assert rec.flush()
    return command_line("show", "--log", rec.settings.path).stdout
