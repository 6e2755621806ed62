"""What comes before the server, without the time that importing its HTTP library takes."""

import os
import socket
from importlib.util import find_spec

from sselog.errors import MissingExtraError, SselogError

BACKLOG = 1024


def listen(port: int = 0) -> socket.socket:
    """Open a loopback socket, whose connections wait until it is served. Port 0 picks one."""
    for module in ("aiohttp", "psutil"):
        if find_spec(module) is None:
            remedy = 'in sselog\'s source folder, run: pip install ".[proxy]"'
            raise MissingExtraError(f"the proxy needs {module}; {remedy}")
    try:
        return socket.create_server(("127.0.0.1", port), backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise SselogError(f"cannot listen on port {port}: {cause}") from None
