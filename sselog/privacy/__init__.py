"""What may be stored under rules that go beyond `credentials`. Only those load this package.

A callable rule runs on several threads, after the other rules. It sees the caller's contextvars,
but not its thread-locals. Text that comes in parts is held in memory, up to twice `max_event_bytes`
of it. Where all the snapshots of a text are kept, a secret's first three characters can stay.
"""

from sselog.privacy.own_records import allowed_body, allowed_payload
from sselog.privacy.policy import Parts, PrivacyPolicy

__all__ = ["Parts", "PrivacyPolicy", "allowed_body", "allowed_payload"]
