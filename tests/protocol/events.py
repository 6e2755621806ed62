"""Hand-made events in every dialect, and what a recorder and its readers make of them."""

import functools
import io
import json
from contextlib import redirect_stdout

import typer

import sselog
from sselog.cli import show, tail
from sselog.protocol.summary import StreamSummary
from support.servers import sse


def summary_of(events):
    summary = StreamSummary(0.0)
    for data in events:
        summary.add("", data, 1.0)
    return summary


def end_of(events, ending="eof"):
    return summary_of(events).payload(ending, "ReadError: reset", 2.0)


def recorded(path, events, **settings):
    with sselog.Recorder(path, **settings) as rec:
        list(rec.stream(map(sse, events)))
    assert rec.stats().errors == 0
    return path


@functools.cache
def parser_of(command):
    """Building it takes longer than running it."""
    app = typer.Typer()
    app.command()({"show": show, "tail": tail}[command].command)
    return typer.main.get_command(app)


def printed(command, path, *options):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as output:
        code = parser_of(command).main(["--log", str(path), *options], standalone_mode=False)
    assert not code
    return output.buffer.getvalue().decode()


def shown(path):
    return json.loads(printed("show", path, "--json"))


def chat(finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def response(status="completed", **fields):
    return {"type": f"response.{status}", "response": {"status": status, **fields}}


def message(*events, reason="end_turn", first=None, last=None):
    return [
        {"type": "message_start", "message": {"id": "r1", "model": "a", "usage": first}},
        *events,
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": last},
        {"type": "message_stop"},
    ]


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def gemini(*parts, **candidate):
    return {"candidates": [{"content": {"parts": list(parts)}, **candidate}]}


def cohere(kind, **fields):
    return {"type": kind, "index": 0, "delta": {"message": fields}}


def step(index, start, *deltas):
    return [
        {"event_type": "step.start", "index": index, "step": start},
        *({"event_type": "step.delta", "index": index, "delta": each} for each in deltas),
    ]


def interaction(status="completed"):
    return {"event_type": "interaction.completed", "interaction": {"id": "r1", "status": status}}


def a2a(**result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


def task_state(state, text=None):
    said = {"message": {"role": "agent", "parts": [{"text": text}]}} if text else {}
    return a2a(kind="status-update", taskId="r1", status={"state": state, **said})


def artifact(text, **more):
    given = {"artifactId": "a", "parts": [{"text": text}]}
    return a2a(kind="artifact-update", artifact=given, **more)


def parts(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def tool_loop(text):
    """By dialect: a stream that says the text, and then passes it to the client's tool `mail`."""
    said, given = parts(text), parts(json.dumps({"to": text}))
    named = {"id": "c1", "function": {"name": "mail"}}
    item = {"type": "function_call", "id": "i", "call_id": "c1", "name": "mail"}
    ids = {"toolCallId": "c1"}
    return {
        "openai-chat": [
            *(chat(content=each) for each in said),
            chat(tool_calls=[named]),
            *(chat(tool_calls=[{"function": {"arguments": each}}]) for each in given),
            chat("tool_calls") | {"id": "r1"},
        ],
        "openai-responses": [
            *({"type": "response.output_text.delta", "delta": each} for each in said),
            {"type": "response.output_item.added", "item": item},
            *({"type": "response.function_call_arguments.delta", "item_id": "i", "delta": each}
              for each in given),
            response(id="r1"),
        ],
        "anthropic-messages": message(
            *block(0, {"type": "text"}, *({"text": each} for each in said)),
            *block(1, {"type": "tool_use", "id": "c1", "name": "mail"},
                   *({"partial_json": each} for each in given)),
        ),
        "gemini": [
            *(gemini({"text": each}) for each in said),
            gemini({"functionCall": {"id": "c1", "name": "mail", "args": {"to": text}}},
                   finishReason="STOP") | {"responseId": "r1"},
        ],
        "cohere": [
            cohere("message-start") | {"id": "r1"},
            *(cohere("content-delta", content={"text": each}) for each in said),
            cohere("tool-call-start", tool_calls=named),
            *(cohere("tool-call-delta", tool_calls={"function": {"arguments": each}})
              for each in given),
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL"}},
        ],
        "gemini-interactions": [
            *step(0, {"type": "model_output"}, *({"type": "text", "text": each} for each in said)),
            *step(1, {"type": "function_call", "id": "c1", "name": "mail", "arguments": {}},
                  *({"type": "arguments_delta", "arguments": each} for each in given)),
            interaction("requires_action"),
        ],
        "ag-ui": [
            *({"type": "TEXT_MESSAGE_CONTENT", "delta": each} for each in said),
            {"type": "TOOL_CALL_START", "toolCallName": "mail", **ids},
            *({"type": "TOOL_CALL_ARGS", "delta": each, **ids} for each in given),
            {"type": "RUN_FINISHED", "runId": "r1"},
        ],
        "vercel-ai": [
            {"type": "start"},
            *({"type": "text-delta", "id": "t", "delta": each} for each in said),
            {"type": "tool-input-start", "toolName": "mail", **ids},
            *({"type": "tool-input-delta", "inputTextDelta": each, **ids} for each in given),
            {"type": "tool-input-available", "toolName": "mail", "input": {"to": text}, **ids},
            {"type": "finish"},
        ],
    }  # fmt: skip
