import sys

from conversation import KEY, PROMPTS, STREAMED, run_tests, tell
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

url, api = sys.argv[1:]
model = ChatOpenAI(
    model="scripted",
    base_url=url,
    api_key=KEY,
    streaming=STREAMED,
    stream_usage=True,
    use_responses_api=api == "responses",
)
agent, history = create_agent(model, [run_tests], system_prompt="Be brief."), []
for prompt in PROMPTS:
    before = len(history)
    history = agent.invoke({"messages": [*history, ("user", prompt)]})["messages"]
    usages = [message.usage_metadata for message in history[before:] if message.type == "ai"]
    tokens = {key: sum(usage[key] for usage in usages) for key in ("input_tokens", "output_tokens")}
    tell(text=history[-1].text, **tokens)
