import asyncio
import sys

from conversation import KEY, PROMPTS, STREAMED, run_tests, tell
from pydantic_ai import Agent


def model_for(url: str, api: str):
    if api == "messages":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel("scripted", provider=AnthropicProvider(base_url=url, api_key=KEY))
    if api == "gemini":
        from google import genai
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        options = {"base_url": url, "retry_options": {"initial_delay": 0.01}}
        client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
        return GoogleModel("scripted", provider=GoogleProvider(client=client))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
    return kind("scripted", provider=OpenAIProvider(base_url=url, api_key=KEY))


async def main(url: str, api: str) -> None:
    agent, history = Agent(model_for(url, api), instructions="Be brief.", tools=[run_tests]), []
    for prompt in PROMPTS:
        if STREAMED:
            async with agent.run_stream(prompt, message_history=history) as run:
                text = await run.get_output()
        else:
            run = await agent.run(prompt, message_history=history)
            text = run.output
        history, usage = run.all_messages(), run.usage
        tell(text=text, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)


asyncio.run(main(*sys.argv[1:]))
