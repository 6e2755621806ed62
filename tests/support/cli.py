"""The command line, in this process."""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

import pytest

from sselog.cli import main


class Done(NamedTuple):
    code: int
    stdout: str
    stderr: str


def invoke(command, code=0):
    """A command line, which must end with this status."""
    done = command_line(*shlex.split(command))
    assert done.code == code, done
    return done


def command_line(*arguments, **environment):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.dict("os.environ", COLUMNS="", FORCE_COLOR="", **environment),
        mock.patch("sys.argv", ["sselog", *map(str, arguments)]),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Done(ended.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
