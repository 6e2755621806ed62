import agents
import backend_texts as texts
import openai
from conversation import KEY, STREAMED

agents.set_tracing_disabled(True)
client = openai.AsyncOpenAI(base_url=texts.URL, api_key=KEY)


def agent(instructions, model=texts.SMALL, **more):
    model = agents.OpenAIResponsesModel(model, client)
    return agents.Agent(name="step", instructions=instructions, model=model, **more)


async def is_safe(text):
    guard = agent(texts.GUARD, output_type=texts.Verdict)
    try:
        return (await agents.Runner.run(guard, text)).final_output.safe
    except agents.ModelBehaviorError:
        return (await agents.Runner.run(guard, text)).final_output.safe


async def write(model, asked):
    writer = agent(texts.ANSWER, model, tools=[agents.function_tool(texts.find_order)])
    if not STREAMED:
        return (await agents.Runner.run(writer, asked)).final_output
    run = agents.Runner.run_streamed(writer, asked)
    async for _ in run.stream_events():
        pass
    return run.final_output


async def answer(text, history, retrieve):
    if not await is_safe(text):
        yield texts.DECLINED
        return
    try:
        rewritten = await agents.Runner.run(agent(texts.REWRITE), texts.for_rewrite(text, history))
        query = rewritten.final_output
    except openai.APIError:
        query = text
    asked = [*history, {"role": "user", "content": texts.for_answer(text, await retrieve(query))}]
    try:
        yield await write(texts.LARGE, asked)
    except openai.APIStatusError:
        yield await write(texts.FALLBACK, asked)


async def title(text):
    await agents.Runner.run(agent(texts.TITLE), texts.for_title(text))
