import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer


def command(
    upstream: Annotated[
        list[str],
        typer.Option(
            metavar="[PROVIDER=]URL",
            help="Where requests go. With a name, only those whose path starts with /PROVIDER.",
        ),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log to append to.")] = None,
    sid: Annotated[
        str | None, typer.Option(metavar="ID", help="The session; by default a new one.")
    ] = None,
) -> None:
    """Relay and record any program's calls, on loopback until Ctrl-C. Prints the base URLs."""
    from sselog.events.sessions import new_id
    from sselog.notices import say
    from sselog.proxy.agents import open_exchange
    from sselog.proxy.listener import listen
    from sselog.proxy.routes import parse_upstreams
    from sselog.recorder import Recorder
    from sselog.settings import STDOUT

    routes = parse_upstreams(upstream)
    with listen(port) as listener, Recorder(log) as recorder:
        from sselog.proxy.server import serving

        pipeline, session = recorder._pipeline, recorder.session(sid or new_id("c"))
        opener = partial(open_exchange, recorder, session.sid)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        path, address = recorder.settings.path, f"http://127.0.0.1:{listener.getsockname()[1]}"
        with (
            suppress(KeyboardInterrupt),
            serving(listener, routes, opener, pipeline.notices.fault),
        ):
            say(f"recording session {session.sid} in {path}")
            urls = "\n".join(address + prefix for prefix in routes)
            print(urls, file=sys.stderr if path == STDOUT else sys.stdout, flush=True)
            while True:
                time.sleep(3600)
    raise typer.Exit(bool(recorder.stats().dropped))
