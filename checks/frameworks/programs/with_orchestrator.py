import asyncio
import sys

from conversation import KEY, STREAMED, TRIPS


def with_pydantic_ai(url: str):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ask(role: str, prompt: str, *tools) -> str:
        agent = Agent(model, instructions=role, tools=tools)
        if not STREAMED:
            return (await agent.run(prompt)).output
        async with agent.run_stream(prompt) as run:
            return await run.get_output()

    async def check(input: str) -> str:
        return await ask("checker", input)

    async def research(input: str) -> str:
        return await ask("researcher", input, check)

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key=KEY))
    return lambda trip: ask("planner", trip, research)


def with_openai_agents(url: str):
    import agents
    import openai

    def agent(role: str, **helpers: agents.Agent) -> agents.Agent:
        tools = [helper.as_tool(name, "Asks a helper.") for name, helper in helpers.items()]
        return agents.Agent(name=role, instructions=role, model=model, tools=tools)

    async def plan(trip: str) -> None:
        if STREAMED:
            async for _ in agents.Runner.run_streamed(planner, trip).stream_events():
                pass
        else:
            await agents.Runner.run(planner, trip)

    agents.set_tracing_disabled(True)
    client = openai.AsyncOpenAI(base_url=url, api_key=KEY)
    model = agents.OpenAIChatCompletionsModel("gpt-4o", client)
    planner = agent("planner", research=agent("researcher", check=agent("checker")))
    return plan


async def main(url: str, framework: str) -> None:
    plan = {"pydantic_ai": with_pydantic_ai, "openai_agents": with_openai_agents}[framework](url)
    await asyncio.gather(*map(plan, TRIPS))


asyncio.run(main(*sys.argv[1:]))
