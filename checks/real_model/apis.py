"""One request to the model in each API. Every figure in a `Reply` is the SDK's own."""

import json
from typing import Any, NamedTuple

import anthropic
import openai
from agent import PATH_ARGUMENT, TOOLS

TOOL = TOOLS[0]["function"]["name"]


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any


class Reply(NamedTuple):
    text: str
    calls: list[Call]
    stop_reason: str
    hit_limit: bool
    input_tokens: int  # with cached ones
    output_tokens: int


class Chat:
    def __init__(self, url: str) -> None:
        self.client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none needed")

    async def ask(self, history: list[Any], max_tokens: int, *, must_call: bool) -> Reply:
        async with self.client.chat.completions.stream(
            model="local",
            messages=history,
            max_tokens=max_tokens,
            stream_options={"include_usage": True},
            tool_choice="required" if must_call else "none",
            extra_body={"tools": TOOLS},  # the helper itself takes strict tools only
        ) as stream:
            await stream.until_done()
            final = stream.current_completion_snapshot
        message, reason = final.choices[0].message, final.choices[0].finish_reason
        history.append(message.model_dump(include={"role", "content", "tool_calls"}))
        calls = [
            Call(call.id, call.function.name, json.loads(call.function.arguments))
            for call in message.tool_calls or []
        ]
        tokens = final.usage.prompt_tokens, final.usage.completion_tokens
        return Reply(message.content or "", calls, reason, reason == "length", *tokens)

    def result(self, call: Call, output: str) -> dict[str, Any]:
        return {"role": "tool", "tool_call_id": call.id, "content": output}


class Responses(Chat):
    async def ask(self, history: list[Any], max_tokens: int, *, must_call: bool) -> Reply:
        stream = await self.client.responses.create(
            model="local",
            input=history,
            tools=[{"type": "function", "name": TOOL, "parameters": PATH_ARGUMENT}],
            tool_choice="required" if must_call else "none",
            max_output_tokens=max_tokens,
            stream=True,
        )
        final = [event async for event in stream][-1].response
        history += [item.model_dump(exclude_none=True) for item in final.output]
        calls = [
            Call(item.call_id, item.name, json.loads(item.arguments))
            for item in final.output
            if item.type == "function_call"
        ]
        tokens = final.usage.input_tokens, final.usage.output_tokens
        return Reply(final.output_text, calls, final.status, final.status == "incomplete", *tokens)

    def result(self, call: Call, output: str) -> dict[str, Any]:
        return {"type": "function_call_output", "call_id": call.id, "output": output}


class Messages:
    def __init__(self, url: str) -> None:
        self.client = anthropic.AsyncAnthropic(base_url=url, api_key="none needed")

    async def ask(self, history: list[Any], max_tokens: int, *, must_call: bool) -> Reply:
        async with self.client.messages.stream(
            model="local",
            messages=history,
            tools=[{"name": TOOL, "input_schema": PATH_ARGUMENT}],
            tool_choice={"type": "any" if must_call else "none"},
            max_tokens=max_tokens,
        ) as stream:
            final = await stream.get_final_message()
        history.append({"role": "assistant", "content": final.content})
        text = "".join(block.text for block in final.content if block.type == "text")
        calls = [Call(b.id, b.name, b.input) for b in final.content if b.type == "tool_use"]
        usage, reason = final.usage, final.stop_reason
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        tokens = usage.input_tokens + cached, usage.output_tokens
        return Reply(text, calls, reason, reason == "max_tokens", *tokens)

    def result(self, call: Call, output: str) -> dict[str, Any]:
        block = {"type": "tool_result", "tool_use_id": call.id, "content": output}
        return {"role": "user", "content": [block]}


APIS = {"chat": Chat, "responses": Responses, "messages": Messages}
