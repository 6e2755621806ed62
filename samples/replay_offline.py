"""Records the sample agent's tool loop once, then runs it again with no server."""

import asyncio
import tempfile
from pathlib import Path

import agent
import model_server
import openai

import sselog


async def ask(url: str, prompt: str) -> str:
    async with openai.AsyncOpenAI(base_url=url, api_key="none needed") as client:
        return await agent.answer(client, [], prompt)


with tempfile.TemporaryDirectory() as folder:
    log = Path(folder, "sse_lines.jsonl")
    with model_server.serve() as url, sselog.install(log) as rec:
        rec.tap()
        live = asyncio.run(ask(url, "Which tests fail?"))

    with sselog.replay(log) as replay:  # the server has stopped
        offline = asyncio.run(ask(url, "Which tests fail?"))
        print("same answer:", offline == live, "unused:", replay.unused)
        try:
            asyncio.run(ask(url, "Which tests pass?"))
        except sselog.DivergenceError as error:
            print("diverged:", error)
