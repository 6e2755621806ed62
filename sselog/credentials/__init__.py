"""Finds and masks what is nearly certain to be a credential. It does no I/O.

`find` and `mask` take any text, and JSON stays valid. A `Masker` also knows the credentials that
the program itself has sent, and masks parsed values. A `SplitGuard` masks those that come in parts.

The search uses only the standard library. Faster matchers give up the GIL at each call, which costs
the writer 5 ms a time beside a busy host.

Under a name that goes on after the secret's word, such as `API_KEY_MISTRAL`, only a random value of
16 characters or more counts. Session and turn ids are never masked.
"""

from sselog.credentials.growing_text import Doubt
from sselog.credentials.masker import Masker
from sselog.credentials.names import is_secret_key
from sselog.credentials.rule import MASK
from sselog.credentials.search import Credential, find, mask
from sselog.credentials.split_texts import SplitGuard

__all__ = ["MASK", "Credential", "Doubt", "Masker", "SplitGuard", "find", "is_secret_key", "mask"]
