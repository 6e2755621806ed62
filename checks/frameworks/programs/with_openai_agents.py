import asyncio
import sys

import agents
import openai
from conversation import KEY, PROMPTS, STREAMED, run_tests, tell


async def main(url: str, api: str) -> None:
    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    agent = agents.Agent(
        name="tester",
        instructions="Be brief.",
        model=kind("scripted", openai.AsyncOpenAI(base_url=url, api_key=KEY)),
        model_settings=agents.ModelSettings(include_usage=True),
        tools=[agents.function_tool(run_tests)],
    )
    history, previous = [], None
    for prompt in PROMPTS:
        if api == "stored-responses":  # the server keeps the conversation
            asked = {"previous_response_id": previous, "auto_previous_response_id": True}
            asked["input"] = prompt
        else:
            asked = {"input": [*history, {"role": "user", "content": prompt}]}
        try:
            if STREAMED:
                run = agents.Runner.run_streamed(agent, **asked)
                async for _ in run.stream_events():
                    pass
            else:
                run = await agents.Runner.run(agent, **asked)
        except agents.ModelBehaviorError:  # how it reports an incomplete response
            tell(outcome="length")
            continue
        history, previous = run.to_input_list(), run.last_response_id
        usage = run.context_wrapper.usage
        tell(
            text=run.final_output,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
        )


asyncio.run(main(*sys.argv[1:]))
