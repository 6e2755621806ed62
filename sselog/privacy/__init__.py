"""What may be stored under rules that go beyond `credentials`. Only those load this package."""

from sselog.privacy.own_records import allowed_body, allowed_payload
from sselog.privacy.policy import Parts, PrivacyPolicy

__all__ = ["Parts", "PrivacyPolicy", "allowed_body", "allowed_payload"]
