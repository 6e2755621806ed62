import json

import backend_texts as texts
import openai
import pydantic
from conversation import KEY, STREAMED

client = openai.AsyncOpenAI(base_url=texts.URL, api_key=KEY)


def messages(system, text, history=()):
    return [{"role": "system", "content": system}, *history, {"role": "user", "content": text}]


async def ask(asked, **more):
    reply = await client.chat.completions.create(model=texts.SMALL, messages=asked, **more)
    return reply.choices[0].message.content


async def is_safe(text):
    asked = messages(texts.GUARD, texts.for_guard(text))
    while True:
        said = await ask(asked, response_format={"type": "json_object"})
        try:
            return texts.Verdict.model_validate_json(said).safe
        except pydantic.ValidationError as error:
            asked += [
                {"role": "assistant", "content": said},
                {"role": "user", "content": str(error)},
            ]


async def write(model, asked):
    tools = [{"type": "function", "function": {"name": "find_order"}}]
    while True:
        keys = {"model": model, "messages": asked, "tools": tools}
        if STREAMED:
            usage = {"include_usage": True}
            async with client.chat.completions.stream(**keys, stream_options=usage) as stream:
                reply = await stream.get_final_completion()
        else:
            reply = await client.chat.completions.create(**keys)
        said = reply.choices[0].message
        if not said.tool_calls:
            return said.content
        [call] = said.tool_calls
        result = texts.find_order(**json.loads(call.function.arguments))
        asked = [
            *asked,
            said.to_dict(),
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]


async def answer(text, history, retrieve):
    if not await is_safe(text):
        yield texts.DECLINED
        return
    try:
        query = await ask(messages(texts.REWRITE, texts.for_rewrite(text, history)))
    except openai.APIError:
        query = text
    asked = messages(texts.ANSWER, texts.for_answer(text, await retrieve(query)), history)
    try:
        yield await write(texts.LARGE, asked)
    except openai.APIStatusError:
        yield await write(texts.FALLBACK, asked)


async def title(text):
    await ask(messages(texts.TITLE, texts.for_title(text)))
