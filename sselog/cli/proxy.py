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
    """Relay and record any program's calls, on loopback until Ctrl-C. Prints the base URLs.

    It changes only Host, Expect, a missing Date and the headers of a single
    connection, and loses header bytes that are not UTF-8. It never repeats a
    request or follows a redirect. If the upstream cannot be reached or
    trusted, the client gets a 502 that names the cause. If records were
    dropped, the command exits with 1.

    It does not store the fields user, safety_identifier, metadata.user_id,
    client_metadata and project. It refuses an upstream's URL with a password
    or a query. For Claude Code, set CLAUDE_CODE_GATEWAY_HINT_HEADERS=1, so
    that /compact and /review are recognised.

    Behind a firewall, it honours HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and
    NO_PROXY, which takes names and CIDR ranges. It trusts the system's
    certificates, and those in SSL_CERT_FILE, NODE_EXTRA_CA_CERTS and
    CODEX_CA_CERTIFICATE, without the strict X.509 checks of Python 3.13.

    It refuses a request or WebSocket message over 64 MiB, more than 128
    headers or one over 64 KiB, and more than 1,000 requests or 2,000
    connections at once. It waits 30 seconds to connect. A response has no
    limit, but of a compressed one only the first 64 MiB are recorded. Beyond
    256 unanswered requests on one WebSocket, calls are relayed but recorded
    as errors.

    It speaks HTTP/1.1 only, sends no client certificate, and cannot use a
    SOCKS proxy. Bedrock refuses signed requests that come through it, because
    AWS signs the Host header.
    """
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
