import openai
import structlog
from fastapi import FastAPI
from fastapi.sse import EventSourceResponse

import sselog

sselog.install(sid_key="chat_id").tap()

app = FastAPI()
client = openai.AsyncOpenAI()


@app.get("/chats/{chat_id}", response_class=EventSourceResponse)
async def ask(chat_id: str, user_id: int, question: str):
    structlog.contextvars.bind_contextvars(chat_id=chat_id, user_id=user_id)
    answer = await client.chat.completions.create(
        model="gpt-4o-mini",
        messages=[{"role": "user", "content": question}],
        stream=True,
        stream_options={"include_usage": True},
    )
    async for chunk in answer:
        if chunk.choices and chunk.choices[0].delta.content:
            yield chunk.choices[0].delta.content
