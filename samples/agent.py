"""A small agent on the OpenAI SDK: two concurrent sessions, several turns and a tool call.

    python samples/agent.py [LOG]

Its scripted model also rate-limits one request, hits a token limit and breaks off one answer.
The agent notices none of that. The log does.
"""

import asyncio
import json
import sys
from typing import Any

import model_server
import openai
import structlog

import sselog

CHATS = {
    "fix-tests": ["Which tests fail?", "Why is it a cent short?"],
    "poetry": ["Write a haiku about logs", "Now explain it at length", "And once more, briefly"],
}
PATH_ARGUMENT = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS: Any = [{"type": "function", "function": {"name": "run_tests", "parameters": PATH_ARGUMENT}}]

log = structlog.get_logger()


async def run_tests(path: str) -> str:
    await asyncio.sleep(0.2)
    return f"1 failed, 41 passed in {path}"


async def ask(client: openai.AsyncOpenAI, messages: list[Any]) -> dict[str, Any]:
    """The model's next message."""
    stream = await client.chat.completions.create(
        model="gpt-4o-mini",
        messages=messages,
        tools=TOOLS,
        max_tokens=30,
        stream=True,
        stream_options={"include_usage": True},
    )
    text, calls = "", []
    async for chunk in stream:
        for choice in chunk.choices:
            text += choice.delta.content or ""
            for part in choice.delta.tool_calls or []:
                if part.id:
                    function = {"name": part.function.name, "arguments": ""}
                    calls.append({"id": part.id, "type": "function", "function": function})
                calls[-1]["function"]["arguments"] += part.function.arguments or ""
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


async def answer(client: openai.AsyncOpenAI, messages: list[Any], prompt: str) -> str:
    """One turn: the model, then its tools, until it has no more calls."""
    log.info("turn.user_message", message=prompt)
    messages.append({"role": "user", "content": prompt})
    while True:
        messages.append(reply := await ask(client, messages))
        if "tool_calls" not in reply:
            return reply["content"]
        for call in reply["tool_calls"]:
            output = await run_tests(**json.loads(call["function"]["arguments"]))
            log.info("turn.exec.end", call_id=call["id"], stdout=output, exit_code=1)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})


async def chat(rec: sselog.Recorder, client: openai.AsyncOpenAI, sid: str) -> None:
    messages: list[Any] = []
    with rec.session(sid):
        for prompt in CHATS[sid]:
            print(f"[{sid}] {prompt} -> {await answer(client, messages, prompt):.50}")


async def main(path: str) -> None:
    with model_server.serve() as url:
        async with (
            sselog.install(path, ver="sample.1") as rec,
            openai.AsyncOpenAI(base_url=url, api_key="none needed") as client,
        ):
            rec.tap(client)
            await asyncio.gather(*(chat(rec, client, sid) for sid in CHATS))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "logs/sse_lines.jsonl"))
