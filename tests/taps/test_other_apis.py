"""Ollama's and Mistral's own APIs, hosted agents, and responses that run in the background."""

import json

import anthropic
import httpx2
import ollama
import openai
import pytest
from google import genai
from mistralai.client import Mistral

import sselog
from support import python_command, sselog_cli
from support.answers import reply_json, said, said_in, shown, turns_in
from support.servers import HELLO, chat_answer, sse

LINES = "application/x-ndjson"
ENDING = {"done": True, "done_reason": "stop", "prompt_eval_count": 31, "eval_count": 4}
TEAL = ("Teal.", "complete", 31, 4)
WITH_OLLAMA = """
    import json, sys, ollama
    asked = [{"role": "user", "content": "Name a colour."}]
    parts = list(ollama.Client(sys.argv[1]).chat("llama3.2", asked, stream=True))
    text = "".join(part.message.content for part in parts)
    print(json.dumps([text, parts[-1].prompt_eval_count, parts[-1].eval_count]))
"""


def line(text="", ending=None, **message):
    said = {"role": "assistant", "content": text} | message
    whole = {"model": "llama3.2", "message": said, "done": False} | (ending or {})
    return json.dumps(whole).encode() + b"\n"


def test_an_unchanged_program_logs_what_ollama_gave_it(server, log_path):
    whole = line("Te") + line("al.") + line(ending=ENDING)
    server.reply(*(whole[at : at + 7] for at in range(0, len(whole), 7)), content_type=LINES)
    done = sselog_cli("run", "--log", log_path, "--", *python_command(WITH_OLLAMA, server.url))
    assert json.loads(done.stdout) == ["Teal.", 31, 4]
    assert said_in(log_path) == TEAL


def test_ollamas_generate_and_its_tool_loop(rec, server):
    client = ollama.Client(server.url)
    rec.tap(client)
    reply_json(server, {"model": "llama3.2", "response": "Teal."} | ENDING)
    client.generate("llama3.2", "Name a colour.")
    assert said(rec) == TEAL
    call = {"function": {"name": "paint", "arguments": {"wall": 2}}}
    server.reply(line(tool_calls=[call], ending=ENDING), content_type="application/json")
    server.reply(line("Done.", ENDING), content_type="application/json")
    asked = client.chat("llama3.2", HELLO).message
    client.chat(
        "llama3.2", [*HELLO, asked, {"role": "tool", "tool_name": "paint", "content": "Dry"}]
    )
    assert [turn.input_tokens for turn in turns_in(rec)] == [31, 62]
    assert all(text in shown(rec) for text in ("paint", "wall", "Dry", "Done."))


@pytest.mark.parametrize(
    ("rest", "outcome"),
    [
        (line(ending=ENDING).rstrip(), "complete"),
        (line(ending=ENDING | {"done_reason": "length"}), "length"),
        (b'{"error": "out of memory"}\n', "error"),
        (line(ending=ENDING)[:30], "truncated"),
    ],
)
def test_ollama_streams_unasked_and_its_lines_replay(log_path, server, rest, outcome):
    server.reply(line("Teal."), rest, content_type=LINES)
    request = {"url": f"{server.url}/api/chat", "json": {"model": "llama3.2", "messages": HELLO}}
    with sselog.install(log_path) as rec, rec.tap():
        sent = httpx2.post(**request).content
    assert said_in(log_path)[:2] == ("Teal.", outcome)
    with sselog.replay(log_path):
        assert httpx2.post(**request).content == sent


def test_a_whole_answer_that_ollama_gave_up_on_is_an_error(rec, server):
    rec.tap()
    server.reply(line("Te Te Te"), content_type="application/json")
    assert ollama.Client(server.url).chat("llama3.2", HELLO).done is False
    assert said(rec)[:2] == ("Te Te Te", "error")


def test_a_key_that_ollama_splits_is_masked(rec, server, log_path):
    key = "sk-proj-" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz" * 2
    parts = [line(key[at : at + 5]) for at in range(0, len(key), 5)]
    server.reply(*parts, line(" is it", ENDING), content_type=LINES)
    rec.tap()
    list(ollama.Client(server.url).chat("llama3.2", HELLO, stream=True))
    assert "is it" in shown(rec)
    assert key[10:20] not in shown(rec)


def test_mistrals_agents_and_conversations(rec, server):
    client = Mistral(api_key="k", server_url=server.url)
    rec.tap()
    server.reply(*chat_answer("Hi"))
    list(client.agents.stream(agent_id="ag_1", messages=HELLO))
    assert said(rec) == ("Hi", "complete", 3, 1)

    usage = {"prompt_tokens": 31, "completion_tokens": 4, "total_tokens": 35}
    call = {"type": "function.call", "tool_call_id": "c1", "name": "paint", "arguments": "{}"}
    begun = {"object": "conversation.response", "conversation_id": "conv_12345678"}
    reply_json(server, begun | {"outputs": [call], "usage": usage})
    client.beta.conversations.start(model="mistral-small-latest", inputs="Name a colour.")
    delta = {"type": "message.output.delta", "id": "m1", "model": "mistral-small-latest"}
    events = [
        {"type": "conversation.response.started", "conversation_id": "conv_12345678"},
        delta | {"content": "Te"},
        delta | {"content": {"type": "text", "text": "al."}},
        {"type": "conversation.response.done", "usage": usage},
    ]
    server.reply(*(sse(event, event["type"]) for event in events))
    result = {"type": "function.result", "tool_call_id": "c1", "result": "It is dry."}
    list(client.beta.conversations.append_stream(conversation_id="conv_12345678", inputs=[result]))
    assert said(rec) == ("Teal.", "complete", 62, 8)
    assert [turn.prompt for turn in turns_in(rec)] == ["Hello", "Name a colour."]
    assert turns_in(rec)[1].cost_source == "list"
    assert "It is dry." in shown(rec)


def test_an_agent_at_openai_has_its_text_and_its_sub_agents_tokens(rec, server):
    def ended(sub_agent, given, made):
        usage = {"input_tokens": given, "output_tokens": made}
        return {
            "type": "agent.session.turn.completed",
            "turn": {"subagent_id": sub_agent, "usage": usage},
        }

    text = {"type": "agent.session.turn.output_text.delta", "delta": "Teal."}
    events = [ended("sub_1", 11, 1), text, ended(None, 20, 3), {"type": "agent.session.idle"}]
    server.reply(*(sse(event, event["type"]) for event in events))
    rec.tap()
    client = openai.OpenAI(base_url=server.url, api_key="k")
    list(client.beta.agents.sessions.events.stream("sess_1"))
    assert said(rec) == TEAL
    assert turns_in(rec)[0].unpriced_reason == "unknown model"


def test_an_agent_at_anthropic_has_the_tokens_of_all_its_requests(rec, server):
    events = [
        {"type": "session.status_running"},
        {"type": "span.model_request_end", "model_usage": {"input_tokens": 11, "output_tokens": 1}},
        {"type": "agent.message", "content": [{"type": "text", "text": "Teal."}]},
        {"type": "span.model_request_end", "model_usage": {"input_tokens": 20, "output_tokens": 3}},
        {"type": "session.status_idle", "stop_reason": {"type": "end_turn"}},
    ]
    common = {"id": "e", "processed_at": "2026-01-01T00:00:00Z"}
    server.reply(*(sse(common | event, event["type"]) for event in events))
    rec.tap()
    client = anthropic.Anthropic(base_url=server.url, api_key="k")
    list(client.beta.sessions.events.stream("sesn_1"))
    assert said(rec) == TEAL


def response(status, **more):
    common = {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-5",
        "status": status,
        "output": [],
    }
    if status != "completed":
        return common | more
    message = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Teal."}]}
    return common | {"output": [message], "usage": {"input_tokens": 31, "output_tokens": 4}} | more


def test_a_polled_response_counts_once_and_replays(log_path, server):
    def ask():
        client = openai.OpenAI(base_url=server.url, api_key="k")
        first = client.responses.create(model="gpt-5", input="Name a colour.", background=True)
        return [client.responses.retrieve(first.id).status for _ in range(3)]

    for status in ("queued", "in_progress", "completed", "completed"):
        reply_json(server, response(status, background=True))
    with sselog.install(log_path) as rec, rec.tap():
        statuses = ask()
    assert said_in(log_path) == TEAL
    [turn] = sselog.turns(log_path)
    assert (turn.unpriced_calls, turn.retries, turn.failed_calls) == (0, 0, 0)
    with sselog.replay(log_path):
        assert ask() == statuses


@pytest.mark.parametrize(("background", "tokens"), [(True, 31), (False, None)])
def test_only_a_background_response_counts_where_it_is_fetched(rec, server, background, tokens):
    reply_json(server, response("completed", background=background))
    rec.tap()
    openai.OpenAI(base_url=server.url, api_key="k").responses.retrieve("resp_1")
    assert [(turn.input_tokens, turn.unpriced_calls) for turn in turns_in(rec)] == [(tokens, 0)]


def test_a_background_response_counts_in_only_one_session(rec, server):
    rec.tap()
    for sid in ("webhook", "page", "webhook"):
        reply_json(server, response("completed", background=True))
        with rec.session(sid):
            openai.OpenAI(base_url=server.url, api_key="k").responses.retrieve("resp_1")
    counted = [(turn.sid, turn.input_tokens) for turn in turns_in(rec) if turn.input_tokens]
    assert counted == [("webhook", 31)]
    assert not any(turn.unpriced_calls for turn in turns_in(rec))


def test_a_polled_interaction_of_geminis(rec, server):
    common = {"id": "v1_abc12345", "object": "interaction", "model": "gemini-3.5-flash"}
    step = {"type": "model_output", "content": [{"type": "text", "text": "Teal."}]}
    usage = {"total_input_tokens": 31, "total_output_tokens": 4}
    reply_json(server, common | {"status": "in_progress"})
    reply_json(server, common | {"status": "completed", "steps": [step], "usage": usage})
    rec.tap()
    client = genai.Client(api_key="k", http_options={"base_url": server.url})
    begun = client.interactions.create(model=common["model"], input="Hi", background=True)
    client.interactions.get(begun.id)
    assert said(rec) == TEAL
