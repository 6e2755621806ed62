"""`phoenix serve` without its gRPC server, which would listen on every interface."""

from functools import partial

from phoenix.server import app
from phoenix.server.main import main


def _disabled(server, *arguments, **options):
    return server(*arguments, **options | {"disabled": True})


app.GrpcServer = partial(_disabled, app.GrpcServer)
main()
