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


INSTRUCTIONS = "Answer from this note:"
NOTES = ["Refunds take five working days.", "Delivery is free for orders over $50."]


async def nearest_note(question: str) -> str:
    found = await client.embeddings.create(model="text-embedding-3-small", input=[question, *NOTES])
    asked, *notes = (each.embedding for each in found.data)
    scores = [sum(a * b for a, b in zip(asked, note, strict=True)) for note in notes]
    return NOTES[scores.index(max(scores))]


async def answer_from_notes(question: str) -> str:
    note = await nearest_note(question)
    answer = await client.chat.completions.create(
        model="gpt-4o-mini",
        messages=[
            {"role": "system", "content": f"{INSTRUCTIONS} {note}"},
            {"role": "user", "content": question},
        ],
        stream=True,
    )
    choices = [choice async for chunk in answer for choice in chunk.choices]
    return "".join(choice.delta.content or "" for choice in choices)


@app.get("/help/{chat_id}")
async def ask_the_help_desk(chat_id: str, question: str):
    structlog.contextvars.bind_contextvars(chat_id=chat_id)
    return await answer_from_notes(question)
