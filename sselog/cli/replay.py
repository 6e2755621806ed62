import signal
from typing import Annotated

import typer

from sselog.cli._options import LogInput, reads_logs
from sselog.cli.render.terminal import note
from sselog.errors import SselogError


@reads_logs
def command(
    source: LogInput,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    speed: Annotated[
        float | None, typer.Option(help="1 is the recorded pace. By default there is no waiting.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Text, or a field's name, that may differ. Repeats."),
    ] = None,
) -> None:
    """Serve the recorded calls on loopback until Ctrl-C. Prints the base URL."""
    from sselog.replaying.library import Library
    from sselog.replaying.server import ReplayServer

    with source.open() as (logs, filters):
        library = Library(logs, filters, speed, ignore or ())
    try:
        server = ReplayServer(library, port, note)
    except OSError as error:
        raise SselogError(f"cannot listen on port {port}: {error.strerror}") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with server:
            note(f"serving {len(library.unused)} recordings")
            print(f"http://127.0.0.1:{server.server_port}", flush=True)
            server.serve_forever()
    except KeyboardInterrupt:
        for name in library.unused:
            note(f"unused: {name}")
    raise typer.Exit(bool(library.divergences))
