"""The credentials and account ids that the answer to a proxied request can bring into the log."""

import re
from urllib.parse import parse_qsl

import orjson

from sselog.protocol.dialects.base import as_object
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.left_out import ACCOUNT_ID, CREDENTIAL, without_echoed_ids

_CREDENTIAL_NAME = re.compile(r"authorization|cookie|key|password|secret|token", re.IGNORECASE)
_ACCOUNT_NAME = re.compile(r"account|organization|project", re.IGNORECASE)
_SHORTEST = 8  # a shorter value could be a part of any word
# As the providers name an account in their errors.
_ACCOUNT = re.compile(
    r"\b(?:org|proj)[-_](?=[a-z]{0,64}[A-Z0-9])[A-Za-z0-9]{16,}|(?<=project_number:)\d+"
    r"|(?:(?<=organization )|(?<=organization \())[0-9a-f-]{36}|(?<=\bprojects/)[\w.:-]+"
)
# Inside a text the quotes would have backslashes, so neither matches what the model said.
_ERROR = re.compile(r'"error"(?!: ?null)')
_USER = re.compile(r'("user(?:_id)?": ?)("(?:[^"\\]|\\.)*+")')


class Echoes:
    """Make it before the request's own account ids are left out."""

    def __init__(self, sent: RawRequest, request: Request) -> None:
        self._markers: dict[str, str] = {}
        for name, value in (*sent.headers, *parse_qsl(sent.url.partition("?")[2])):
            for names, marker in ((_ACCOUNT_NAME, ACCOUNT_ID), (_CREDENTIAL_NAME, CREDENTIAL)):
                if names.search(name) and len(bare := value.rpartition(" ")[2]) >= _SHORTEST:
                    self._markers[bare] = marker
        body = as_object(request.body)
        users = (body.get("user"), as_object(body.get("metadata")).get("user_id"))
        self._users = {orjson.dumps(user).decode() for user in users if isinstance(user, str)}

    def out_of_error(self, text: str) -> str:
        for value, marker in self._markers.items():
            text = text.replace(value, marker)
        return _ACCOUNT.sub(ACCOUNT_ID, text)

    def out_of_answer(self, text: str) -> str:
        """Of an event, or of a whole body."""
        if self._users:
            text = _USER.sub(self._without_user, text)
        return without_echoed_ids(self.out_of_error(text) if _ERROR.search(text) else text)

    def _without_user(self, match: re.Match[str]) -> str:
        return f'{match[1]}"{ACCOUNT_ID}"' if match[2] in self._users else match[0]
