"""A chat backend with a guardrail, a query rewrite, retrieval, a fallback model and a title.

All that it does for sselog is the one line below. `steps_in_FRAMEWORK` makes its calls to models.
"""

import importlib
import os
import uuid

import openai
from conversation import KEY, STREAMED
from fastapi import BackgroundTasks, FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from structlog.contextvars import bind_contextvars, clear_contextvars

import sselog

sselog.install().tap()

steps = importlib.import_module(f"steps_in_{os.environ['FRAMEWORK']}")
search = openai.AsyncOpenAI(base_url=os.environ["PROVIDER"], api_key=KEY)
app = FastAPI()


class Message(BaseModel):
    text: str
    history: list[dict[str, str]]


@app.middleware("http")
async def bind_request_id(request: Request, call_next):
    clear_contextvars()
    bind_contextvars(request_id=uuid.uuid4().hex)
    response = await call_next(request)
    response.headers["x-worker"] = str(os.getpid())
    return response


async def retrieve(query: str) -> str:
    await search.embeddings.create(model="text-embedding-3-small", input=query)
    return "Orders ship in two days.\nRefunds take a week."


async def answer(message: Message):
    try:
        async for piece in steps.answer(message.text, message.history, retrieve):
            yield piece
    except Exception as error:
        yield f"Sorry: {error!r}"


async def write_title(text: str) -> None:
    try:
        await steps.title(text)
    except Exception as error:
        print(f"no title: {error!r}")


@app.post("/chat")
async def chat(message: Message, afterwards: BackgroundTasks):
    afterwards.add_task(write_title, message.text)
    pieces = answer(message)
    return StreamingResponse(pieces if STREAMED else ["".join([each async for each in pieces])])
