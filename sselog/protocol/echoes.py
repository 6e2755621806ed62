"""Keeps what was left out of a request from coming into the log with its answer."""

import json
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

import orjson

from sselog.format import parse_json
from sselog.protocol.dialects.base import as_object
from sselog.protocol.http import RawRequest, Request
from sselog.protocol.left_out import (
    ACCOUNT_ID,
    CREDENTIAL,
    body_credentials,
    without_body_credentials,
    without_echoed_ids,
)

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
    """The credentials of one request."""

    def __init__(self, request: Request) -> None:
        in_body = list(body_credentials(request.body))
        self._has_some_in_its_body = bool(in_body)
        found = {*request.credentials, *in_body}
        self.credentials = sorted(
            (each for each in found if len(each) >= _SHORTEST), key=len, reverse=True
        )

    def out_of_error(self, text: str) -> str:
        for credential in self.credentials:
            for written in (credential, json.dumps(credential)[1:-1]):
                text = text.replace(written, CREDENTIAL)
        return text

    def out_of_answer(self, text: str) -> str:
        """Return the data of an event, or a whole body, without them."""
        if self._has_some_in_its_body and '"tools"' in text:
            text = _without_credentials_in_tools(text)
        return self.out_of_error(text) if _ERROR.search(text) else text


class ProxiedEchoes(Echoes):
    """The credentials and account ids of one request. Make it before those are left out."""

    def __init__(self, sent: RawRequest, request: Request) -> None:
        super().__init__(request)
        self._accounts = [*_accounts_in(sent)]
        body = as_object(request.body)
        users = (body.get("user"), as_object(body.get("metadata")).get("user_id"))
        self._users = {orjson.dumps(user).decode() for user in users if isinstance(user, str)}

    def out_of_error(self, text: str) -> str:
        text = super().out_of_error(text)
        for account in self._accounts:
            text = text.replace(account, ACCOUNT_ID)
        return _ACCOUNT.sub(ACCOUNT_ID, text)

    def out_of_answer(self, text: str) -> str:
        if self._users:
            text = _USER.sub(self._without_user, text)
        return without_echoed_ids(super().out_of_answer(text))

    def _without_user(self, match: re.Match[str]) -> str:
        return f'{match[1]}"{ACCOUNT_ID}"' if match[2] in self._users else match[0]


def _accounts_in(sent: RawRequest) -> Iterator[str]:
    for name, value in (*sent.headers, *parse_qsl(sent.url.partition("?")[2])):
        bare = value.rpartition(" ")[2]
        if _ACCOUNT_NAME.search(name) and len(bare) >= _SHORTEST:
            yield bare


def _without_credentials_in_tools(text: str) -> str:
    """Clean the tools that an OpenAI response repeats, which have an MCP server's headers."""
    data = as_object(parse_json(text))
    stored_whole = as_object(data.get("payload")).get("body")
    has_changed = False
    for response in map(as_object, (data, data.get("response"), stored_whole)):
        tools = without_body_credentials(response.get("tools"), depth=1)
        if tools != response.get("tools"):
            response["tools"], has_changed = tools, True
    return orjson.dumps(data).decode() if has_changed else text
