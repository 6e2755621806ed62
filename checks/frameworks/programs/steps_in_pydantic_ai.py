import backend_texts as texts
from conversation import KEY, STREAMED
from pydantic_ai import Agent, ModelHTTPError, ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(base_url=texts.URL, api_key=KEY)
small = OpenAIChatModel(texts.SMALL, provider=provider)
# The fallback speaks another dialect.
large = FallbackModel(
    OpenAIChatModel(texts.LARGE, provider=provider),
    OpenAIResponsesModel(texts.FALLBACK, provider=provider),
)
guard = Agent(small, instructions=texts.GUARD, output_type=texts.Verdict)
rewriter = Agent(small, instructions=texts.REWRITE)
writer = Agent(large, instructions=texts.ANSWER, tools=[texts.find_order])
titler = Agent(small, instructions=texts.TITLE)


def as_message(role, content):
    if role == "user":
        return ModelRequest.user_text_prompt(content)
    return ModelResponse([TextPart(content)])


async def answer(text, history, retrieve):
    if not (await guard.run(text)).output.safe:
        yield texts.DECLINED
        return
    try:
        query = (await rewriter.run(texts.for_rewrite(text, history))).output
    except ModelHTTPError:
        query = text
    prompt = texts.for_answer(text, await retrieve(query))
    earlier = [as_message(**each) for each in history]
    if not STREAMED:
        yield (await writer.run(prompt, message_history=earlier)).output
        return
    async with writer.run_stream(prompt, message_history=earlier) as run:
        async for piece in run.stream_text(delta=True):
            yield piece


async def title(text):
    await titler.run(texts.for_title(text))
