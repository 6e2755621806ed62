import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer


def command(
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log to append to.")] = None,
    sid: Annotated[
        str | None, typer.Option(metavar="ID", help="The session; by default a new one.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The user message that caused the stream.")
    ] = None,
) -> None:
    """Copy an SSE stream from stdin to stdout, and record it: curl -N ... | sselog record"""
    from sselog.errors import SettingError
    from sselog.notices import say
    from sselog.recorder import Recorder
    from sselog.settings import STDOUT, Settings

    if Settings.load(path=log).path == STDOUT:
        raise SettingError("stdout carries the stream itself; give --log a file")
    if sys.stdin.isatty():
        say("reading a stream from the terminal; end it with Ctrl-D")
    # A pipe can wait for the disk, where an agent could not.
    recorder = Recorder(log, overflow="block")
    try:
        with recorder.session(sid) as session:
            if prompt is not None:
                session.user_message(prompt)
            with session.stream(_read_stdin()) as chunks:
                _write_stdout(chunks)
    finally:
        recorded = recorder.close()
    if not recorded or recorder.stats().dropped:
        raise typer.Exit(1)


def _read_stdin() -> Iterator[bytes]:
    while chunk := os.read(sys.stdin.fileno(), 2**16):
        yield chunk


def _write_stdout(chunks: Iterator[bytes]) -> None:
    try:
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except BrokenPipeError:  # as after `| head`: the stream ends as abandoned
        pass
