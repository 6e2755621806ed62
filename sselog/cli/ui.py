import os
import secrets
import socket
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from sselog.cli.render.terminal import note
from sselog.errors import MissingExtraError, SselogError
from sselog.read.files.scan import Logs

USUAL_PORT = 7878
_HOST = "127.0.0.1"


def command(
    log: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A file, folder or glob. Repeats.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"By default {USUAL_PORT}, or else any free one."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Watch agents live in the browser, and search everything that they did.

    The page needs a browser from mid-2024 or later. Its address holds your
    choices, as in #outcome=error&tag:user_id=42 or #turn=9c172a10. To get a
    new token, delete its file, which on Linux is
    ~/.local/state/sselog/ui/token.

    Live needs a plain log, and drops a turn that has been silent for ten
    minutes. What `sselog prune` erases leaves an open page within about ten
    seconds. A transcript stops after 32 MiB of events.
    """
    try:
        from sselog.web.server import Server
    except ImportError:
        remedy = 'in sselog\'s source folder, run: pip install ".[ui]"'
        raise MissingExtraError(f"this needs aiohttp; {remedy}") from None
    logs = Logs(log or None, must_exist=False)
    if logs.is_piped:
        raise SselogError("ui needs stored files; `sselog report` reads standard input")
    listening, token = _listen(port), _own_token()
    address = f"http://{_HOST}:{listening.getsockname()[1]}/?token={token}"

    def announce() -> None:
        print(address, flush=True)
        note("press Ctrl-C to stop")
        if not no_open:
            _open_in_browser(address)

    Server(logs.paths, token).run(listening, announce)
    os._exit(0)  # A worker may be indexing for minutes yet, and stopping it does no harm.


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        why = os.strerror(error.errno or 0)
        raise SselogError(f"cannot listen on port {port}: {why}") from None


def _own_token() -> str:
    """Return the user's token. It is stored, so that an open page survives a restart."""
    try:
        return (_own_folder() / "token").read_text().split()[0]
    except (OSError, IndexError):
        token = secrets.token_urlsafe(24)
        _keep("token", token)
        return token


def _open_in_browser(address: str) -> None:
    """Open the page through a private file, since others can see a browser's arguments."""
    if redirect := _keep("open.html", f'<meta http-equiv="refresh" content="0; url={address}">'):
        threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()


def _own_folder() -> Path:
    return platformdirs.user_state_path("sselog", appauthor=False) / "ui"


def _keep(name: str, text: str) -> Path | None:
    try:
        _own_folder().mkdir(0o700, parents=True, exist_ok=True)
        path = _own_folder() / name
        path.touch(0o600)
        path.write_text(text)
    except OSError as error:
        note(f"cannot write in {_own_folder()}: {error.strerror}")
        return None
    return path
