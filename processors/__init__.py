"""Plain structlog processors, with no I/O. Each works alone in any chain.

In this order they write the same records as the Recorder, through any logger::

    [merge_contextvars, SelectEvents(), CapSize(), UserMessageHash(), Envelope(), JSONLRenderer()]
"""

from sselog.processors.envelope import Envelope
from sselog.processors.jsonl import JSONLRenderer
from sselog.processors.redact import Redact
from sselog.processors.selection import SelectEvents
from sselog.processors.size_cap import CapSize
from sselog.processors.user_message_hash import UserMessageHash

__all__ = ["CapSize", "Envelope", "JSONLRenderer", "Redact", "SelectEvents", "UserMessageHash"]
