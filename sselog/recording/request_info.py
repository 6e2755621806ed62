"""What a request says about its turn."""

from typing import NamedTuple

from sselog.protocol import requests
from sselog.protocol.http import Request


class RequestInfo(NamedTuple):
    """What a request says about its place in a conversation."""

    prompt: str | None  # the user's latest text
    is_new: bool  # the model has not answered it yet
    body: int  # equal for equal requests
    attempt: int | None  # as the SDK counts it
    follows: str | None  # the id of a response that it continues


def info_of(request: Request) -> RequestInfo:
    if request.dialect == requests.EMBEDDINGS:
        return RequestInfo(None, False, request.identity, request.attempt, None)
    prompt = requests.latest_prompt(requests.messages_of(request.body))
    follows = request.body.get("previous_response_id") if isinstance(request.body, dict) else None
    text, is_new = (prompt.text, prompt.is_new) if prompt else (None, False)
    return RequestInfo(text, is_new, request.identity, request.attempt, str(follows))
