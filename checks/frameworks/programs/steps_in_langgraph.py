"""When it streams, LangGraph streams every call in the graph, the guardrail's too."""

from typing import TypedDict

import backend_texts as texts
import openai
from conversation import KEY, STREAMED
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.exceptions import OutputParserException
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

small, large, fallback = (
    ChatOpenAI(model=model, base_url=texts.URL, api_key=KEY, stream_usage=True)
    for model in (texts.SMALL, texts.LARGE, texts.FALLBACK)
)
judge = small.with_structured_output(texts.Verdict, method="json_mode").with_retry(
    retry_if_exception_type=(OutputParserException,), wait_exponential_jitter=False
)
writer = create_agent(
    large,
    [texts.find_order],
    system_prompt=texts.ANSWER,
    middleware=[ModelFallbackMiddleware(fallback)],
)


class State(TypedDict, total=False):
    text: str
    history: list
    context: str
    answer: str


async def guard(state):
    asked = [("system", texts.GUARD), ("user", texts.for_guard(state["text"]))]
    return {} if (await judge.ainvoke(asked)).safe else {"answer": texts.DECLINED}


async def search(state, config):
    asked = [
        ("system", texts.REWRITE),
        ("user", texts.for_rewrite(state["text"], state["history"])),
    ]
    try:
        query = (await small.ainvoke(asked)).text
    except openai.APIError:
        query = state["text"]
    return {"context": await config["configurable"]["retrieve"](query)}


async def write(state):
    asked = [*state["history"], ("user", texts.for_answer(state["text"], state["context"]))]
    return {"answer": (await writer.ainvoke({"messages": asked}))["messages"][-1].text}


steps = StateGraph(State).add_node(guard).add_sequence([search, write]).add_edge(START, "guard")
steps.add_conditional_edges("guard", lambda state: END if "answer" in state else "search")
graph = steps.compile()


async def answer(text, history, retrieve):
    modes = ["values", "messages"] if STREAMED else ["values"]
    state, config = {"text": text, "history": history}, {"configurable": {"retrieve": retrieve}}
    async for _, mode, part in graph.astream(state, config, stream_mode=modes, subgraphs=True):
        if mode == "values" and "answer" in part:
            yield part["answer"]


async def title(text):
    await small.ainvoke([("system", texts.TITLE), ("user", texts.for_title(text))])
