import asyncio
import sys

import httpx2
from conversation import KEY, PROMPTS, STREAMED, USES_TOOL, run_tests, tell
from google import genai

url, mode = sys.argv[1:]
options = {"base_url": url, "retry_options": {"initial_delay": 0.01}}
if mode == "async-own-client":
    options["httpx_async_client"] = httpx2.AsyncClient()
client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
SETUP = {"model": "scripted", "config": {"tools": [run_tests], "system_instruction": "Be brief."}}


def tell_of(prompt: str, chunks: list) -> None:
    parts = [part for chunk in chunks for part in chunk.parts or []]
    usages = [chunk.usage_metadata for chunk in chunks if chunk.usage_metadata]
    finals = [usage for usage in usages if usage.candidates_token_count]
    tokens = {
        "input_tokens": sum(usage.prompt_token_count for usage in finals),
        "output_tokens": sum(usage.candidates_token_count for usage in finals),
    }
    # Unstreamed, it returns the last call of a tool loop alone.
    is_all = STREAMED or prompt != USES_TOOL
    tell(text="".join(part.text or "" for part in parts), **tokens if is_all else {})


async def converse() -> None:
    chat = client.aio.chats.create(**SETUP)
    for prompt in PROMPTS:
        if STREAMED:
            tell_of(prompt, [chunk async for chunk in await chat.send_message_stream(prompt)])
        else:
            tell_of(prompt, [await chat.send_message(prompt)])
    await client.aio.aclose()


if mode == "sync":
    chat = client.chats.create(**SETUP)
    for prompt in PROMPTS:
        tell_of(
            prompt,
            list(chat.send_message_stream(prompt)) if STREAMED else [chat.send_message(prompt)],
        )
else:
    asyncio.run(converse())
