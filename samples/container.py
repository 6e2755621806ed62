"""The processors alone, with no Recorder and no file: for a container that logs to stdout."""

import structlog

from sselog.processors import CapSize, Envelope, JSONLRenderer, SelectEvents, UserMessageHash

structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        SelectEvents(),  # without this, other calls are printed too, as plain JSON
        CapSize(16_000),
        UserMessageHash(),
        Envelope(ver="sample.1"),
        JSONLRenderer(),
    ]
)

log = structlog.get_logger(sid="chat-42")
log.info("turn.user_message", message="Rename foo to bar")
log.info("turn.agent_message", message="Done.")
log.info("turn.response.completed")
