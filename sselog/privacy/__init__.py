"""What may be stored. Nothing here is loaded while privacy is off."""

from sselog.privacy.own_records import allowed_body, allowed_payload
from sselog.privacy.policy import Parts, PrivacyPolicy

__all__ = ["Parts", "PrivacyPolicy", "allowed_body", "allowed_payload"]
