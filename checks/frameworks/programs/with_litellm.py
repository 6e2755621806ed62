import asyncio
import json
import sys

import litellm
from conversation import KEY, PROMPTS, STREAMED, run_tests, tell

url, mode = sys.argv[1:]
provider, _, way = mode.partition("-")
RATE_LIMITED = (litellm.RateLimitError, litellm.exceptions.MidStreamFallbackError)
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}
SETUP = {
    "model": f"{provider}/scripted",
    "api_base": f"{url}/v1beta" if provider == "gemini" else url,
    "api_key": KEY,
    "tools": [{"type": "function", "function": {"name": "run_tests", "parameters": PARAMETERS}}],
}
if STREAMED:
    SETUP |= {"stream": True, "stream_options": {"include_usage": True}}
litellm.suppress_debug_info = True  # it would print to stdout


async def complete(messages: list):
    if way == "sync":
        answer = litellm.completion(messages=messages, **SETUP)
        return litellm.stream_chunk_builder(list(answer)) if STREAMED else answer
    answer = await litellm.acompletion(messages=messages, **SETUP)
    return litellm.stream_chunk_builder([chunk async for chunk in answer]) if STREAMED else answer


async def main() -> None:
    # For a Gemini model that it does not know, it would put this in the first prompt.
    messages = [] if provider == "gemini" else [{"role": "system", "content": "Be brief."}]
    for prompt in PROMPTS:
        messages.append({"role": "user", "content": prompt})
        usages = []
        while messages[-1]["role"] != "assistant":
            try:
                answer = await complete(messages)
            except RATE_LIMITED:  # it retries by itself only through the OpenAI SDK
                answer = await complete(messages)
            message = answer.choices[0].message
            usages.append(answer.usage)
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls or []:
                result = run_tests(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        tell(
            text=message.content,
            input_tokens=sum(usage.prompt_tokens for usage in usages),
            output_tokens=sum(usage.completion_tokens for usage in usages),
        )


asyncio.run(main())
