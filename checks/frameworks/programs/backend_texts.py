"""The models and prompts of the backend, which are the same in each framework."""

import os

from pydantic import BaseModel

URL = os.environ.get("PROVIDER", "")
SMALL, LARGE, FALLBACK = "gpt-4o-mini", "gpt-4o", "gpt-4.1"
GUARD = "Decide whether the message is safe."
REWRITE = "Rewrite the question as a search."
ANSWER = "Answer from the context."
TITLE = "Write a short title for this chat."
DECLINED = "I cannot help with that."


class Verdict(BaseModel):
    safe: bool


def for_guard(text: str) -> str:
    return f"Message to check:\n{text}"


def for_rewrite(text: str, history: list[dict[str, str]]) -> str:
    said = "".join(f"{each['role']}: {each['content']}\n" for each in history)
    return f"Conversation so far:\n{said}\nFollow-up: {text}\nSearch:"


def for_answer(text: str, context: str) -> str:
    return f"Context:\n{context}\n\nQuestion: {text}"


def for_title(text: str) -> str:
    return text[:40]


def find_order(number: int) -> str:
    """Looks up an order."""
    return f"Parcel {number} has left the warehouse."
