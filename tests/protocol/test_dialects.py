"""Hand-made events, in the forms that each provider and its imitators send."""

import json

import pytest

from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter
from sselog.protocol.sse import Decoder, parse_block

DONE = "[DONE]"


class Heard:
    """What some events amount to. Each is its data, or a pair of a name and its data."""

    def __init__(self, *events):
        interpreter, self.answer = Interpreter(), Answer()
        for event in events:
            name, data = event if isinstance(event, tuple) else ("", event)
            text = data if isinstance(data, str) else json.dumps(data)
            self.answer.add(interpreter.feed(name, text))
        self.dialect, self.usage = interpreter.dialect, interpreter.usage
        self.calls = [(call.name, call.arguments) for call in self.answer.tool_calls]
        self.call_ids = [call.id for call in self.answer.tool_calls]


def tokens(given, made, read=None, written=None, reasoning=None):
    return {
        "input_tokens": given,
        "output_tokens": made,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "reasoning_tokens": reasoning,
    }


# OpenAI Chat Completions


def chunk(finish=None, *, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def call_chunk(name=None, arguments=None, **keys):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **keys}])


def chat_usage(given=10, made=5, **more):
    return {"prompt_tokens": given, "completion_tokens": made, **more}


def test_empty_choices_comments_and_plain_text_break_nothing():
    raw = (
        'data: {"choices":[]}\n\n: keep-alive\n\n'
        f"data: {json.dumps(chunk(content='Hel'))}\n\n"
        'data: not JSON\n\ndata: {"choices":[]}\n\ndata: [1]\n\ndata:\n\n: keep-alive\n\n'
        f"data: {json.dumps(chunk('stop', content='lo'))}\n\n"
    )
    blocks = map(parse_block, Decoder().feed(raw.encode()))
    heard = Heard(*((block.name, block.data) for block in blocks if block.data is not None))
    assert (heard.answer.text, heard.dialect.ended, heard.dialect.error) == ("Hello", True, None)


@pytest.mark.parametrize(
    ("events", "ended", "stop_reason"),
    [
        pytest.param([chunk("stop"), DONE], True, "stop", id="both signs"),
        pytest.param([chunk("eos")], True, "eos", id="no DONE"),
        pytest.param([DONE], True, None, id="no finish reason"),
        pytest.param([chunk(content="b")], False, None, id="neither"),
        pytest.param([chunk("", content="b")], False, None, id="an empty reason"),
        pytest.param([chunk("stop"), chunk()], True, "stop", id="a trailing filter report"),
        pytest.param([chunk("stop"), chunk(content="b")], False, "stop", id="an early reason"),
        pytest.param([chunk(index=1), chunk("stop")], False, "stop", id="another choice is open"),
    ],
)
def test_a_chat_ends_with_done_or_a_finish_reason(events, ended, stop_reason):
    dialect = Heard(chunk(content="a"), *events).dialect
    assert (dialect.ended, dialect.stop_reason, dialect.error) == (ended, stop_reason, None)


@pytest.mark.parametrize("reason", ["length", "model_length", "model_context_window_exceeded"])
def test_a_chat_can_hit_a_limit(reason):
    assert Heard(chunk(reason)).dialect.outcome == "length"


@pytest.mark.parametrize(
    "reason", ["error", "abort", "insufficient_system_resource", "network_error"]
)
def test_a_server_that_gives_up_is_an_error_although_done_follows(reason):
    assert Heard(chunk(content="a"), chunk(reason), DONE).dialect.error == reason


@pytest.mark.parametrize("before", [[], [chunk(content="a")]], ids=["first", "later"])
@pytest.mark.parametrize(
    "failure",
    [
        ("error", {"error": {"message": "too busy"}}),
        ("error", "too busy"),
        {"error": {"message": "too busy", "code": 503}},
        {"error": {"message": "too busy"}, "id": "1", "request_id": "2"},
        {"error": "too busy", "error_type": "overloaded"},
        {"object": "error", "message": "too busy", "type": "InternalServerError"},
        chunk("error") | {"error": {"message": "too busy"}},
    ],
)
def test_an_error_comes_as_an_event_or_inside_a_chunk(before, failure):
    assert "too busy" in Heard(*before, failure, DONE).dialect.error


def test_the_answer_is_choice_zero():
    assert Heard(chunk(content="a"), chunk(index=1, content="b")).answer.text == "a"


def test_content_can_be_an_array():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    answer = Heard(chunk(content=[thinking, {"type": "text", "text": "Hi"}])).answer
    assert (answer.reasoning, answer.text) == ("Hm", "Hi")


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm"},
        {"reasoning_content": "Hm", "content": None},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_details": [{"text": "Hm"}]},
        {"reasoning_details": [{"summary": "Hm"}]},
    ],
)
def test_reasoning_is_found_once_under_any_of_its_names(delta):
    answer = Heard(chunk(**delta), chunk(content="Hi")).answer
    assert (answer.reasoning, answer.text) == ("Hm", "Hi")


def test_geminis_chat_endpoint_marks_its_thoughts():
    thought = chunk(content="<thought>Hm", extra_content={"google": {"thought": True}})
    signed = chunk(content="!", extra_content={"google": {"thought_signature": "x"}})
    answer = Heard(thought, chunk(content="</thought>Hi"), signed).answer
    assert (answer.reasoning, answer.text) == ("Hm", "Hi!")


def test_a_refusal_is_not_text():
    answer = Heard(chunk(refusal="No")).answer
    assert (answer.refusal, answer.text) == ("No", "")


def test_a_text_completion_has_no_deltas():
    assert Heard({"object": "text_completion", "choices": [{"text": "Hi"}]}).answer.text == "Hi"


def test_two_calls_at_index_zero_with_different_ids_stay_two():
    heard = Heard(
        call_chunk("read", '{"n":', index=0, id="a"),
        call_chunk(None, "1}", index=0),
        call_chunk("read", '{"n":', index=0, id="b"),
        call_chunk(None, "2}", index=0),
    )
    assert heard.calls == [("read", {"n": 1}), ("read", {"n": 2})]
    assert heard.call_ids == ["a", "b"]


@pytest.mark.parametrize("keys", [{}, {"id": ""}, {"index": 0, "id": ""}])
def test_whole_calls_without_ids_stay_apart(keys):
    heard = Heard(call_chunk("read", '{"n":1}', **keys), call_chunk("read", '{"n":2}', **keys))
    assert heard.calls == [("read", {"n": 1}), ("read", {"n": 2})]


def test_interleaved_calls_go_by_their_indexes_which_may_start_at_one():
    heard = Heard(
        call_chunk("read", '{"n":', index=1, id="a"),
        call_chunk("write", '{"n":', index=2, id="b"),
        call_chunk(None, "1}", index=1),
        call_chunk(None, "2}", index=2),
    )
    assert heard.calls == [("read", {"n": 1}), ("write", {"n": 2})]


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param({"name": "read", "index": 0}, id="the name repeats"),
        pytest.param({"name": "read", "index": 0, "id": "a"}, id="so does the id"),
        pytest.param({"name": "", "index": 0, "id": ""}, id="both are empty"),
        pytest.param({"index": 0, "id": "other"}, id="each delta has a new id"),
        pytest.param({}, id="no index"),
    ],
)
def test_later_deltas_continue_their_call(rest):
    heard = Heard(call_chunk("read", '{"n":', index=0, id="a"), call_chunk(arguments="1}", **rest))
    assert (heard.calls, heard.call_ids) == ([("read", {"n": 1})], ["a"])


@pytest.mark.parametrize(
    ("sent", "parsed"), [("", {}), (None, {}), ({"n": 1}, {"n": 1}), ('{"n": "cu', None)]
)
def test_arguments_can_be_empty_an_object_or_cut_off(sent, parsed):
    assert Heard(call_chunk("read", sent, index=0, id="a")).calls == [("read", parsed)]


def test_the_older_function_call_is_a_tool_call():
    parts = [{"name": "read", "arguments": ""}, {"arguments": '{"n":1}'}]
    assert Heard(*(chunk(function_call=part) for part in parts)).calls == [("read", {"n": 1})]


REASONED = {"completion_tokens_details": {"reasoning_tokens": 3}}
CHAT_USAGES = {
    "OpenAI": (
        chat_usage(total_tokens=15, prompt_tokens_details={"cached_tokens": 4}, **REASONED),
        tokens(10, 5, read=4, reasoning=3),
    ),
    "xAI": (chat_usage(total_tokens=18, **REASONED), tokens(10, 8, reasoning=3)),
    "Vertex AI, thoughts only": (
        {"prompt_tokens": 10, "total_tokens": 13, **REASONED},
        tokens(10, 3, reasoning=3),
    ),
    "more reasoning than output": (chat_usage(reasoning_tokens=90), tokens(10, 95, reasoning=90)),
    "DeepSeek": (chat_usage(prompt_cache_hit_tokens=4), tokens(10, 5, read=4)),
    "Moonshot": (chat_usage(cached_tokens=4), tokens(10, 5, read=4)),
    "Qwen": (
        chat_usage(prompt_tokens_details={"cached_tokens": 0, "cache_creation_input_tokens": 6}),
        tokens(10, 5, read=0, written=6),
    ),
    "OpenRouter": (
        chat_usage(prompt_tokens_details={"cache_write_tokens": 6}),
        tokens(10, 5, written=6),
    ),
    "vLLM": (chat_usage(total_tokens=15, prompt_tokens_details=None), tokens(10, 5)),
    "a total that nothing explains": (chat_usage(total_tokens=99), tokens(10, 5)),
    "nonsense": (chat_usage("10", -1), tokens(None, None)),
}


@pytest.mark.parametrize(("raw", "usage"), CHAT_USAGES.values(), ids=CHAT_USAGES)
def test_chat_usage_is_normalised(raw, usage):
    heard = Heard(chunk("stop"), {"choices": [], "usage": raw})
    assert (heard.usage, heard.dialect.raw_usage) == (usage, raw)


@pytest.mark.parametrize(
    ("total", "usage"), [(45, tokens(10, 35, reasoning=30)), (15, tokens(10, 5))]
)
def test_geminis_chat_endpoint_counts_thoughts_in_the_total_only(total, usage):
    last = chunk("stop") | {"model": "gemini-2.5-flash", "usage": chat_usage(total_tokens=total)}
    assert Heard(last).usage == usage


@pytest.mark.parametrize(
    "last",
    [
        pytest.param(chunk("stop") | {"x_groq": {"usage": chat_usage()}}, id="Groq"),
        pytest.param({"choices": [{"delta": {}, "usage": chat_usage()}]}, id="Moonshot"),
    ],
)
def test_chat_usage_is_found_in_other_places(last):
    assert Heard(last, chunk() | {"usage": None}).usage == tokens(10, 5)


def test_usage_in_every_chunk_is_cumulative():
    events = [chunk(content="a") | {"usage": chat_usage(made=made)} for made in (1, 15)]
    assert Heard(*events).usage == tokens(10, 15)


def test_an_aborted_chat_has_no_usage():
    assert Heard(chunk(content="a") | {"usage": None}).usage is None


# Anthropic Messages

MESSAGE_STOP = {"type": "message_stop"}


def message_start(**usage):
    return {"type": "message_start", "message": {"model": "claude", "usage": usage}}


def message_delta(reason="end_turn", **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def block(index, kind, *deltas, **keys):
    return [
        {"type": "content_block_start", "index": index, "content_block": {"type": kind, **keys}},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
    ]


def test_output_tokens_1_then_15_give_15():
    events = [message_start(input_tokens=10, output_tokens=1), message_delta(output_tokens=15)]
    assert Heard(*events).usage == tokens(10, 15)


@pytest.mark.parametrize(("later", "counted"), [(900, 900), (None, 10)])
def test_the_input_count_can_change_in_mid_stream(later, counted):
    events = [message_start(input_tokens=10), message_delta(input_tokens=later, output_tokens=2)]
    assert Heard(*events).usage == tokens(counted, 2)


def test_anthropics_input_leaves_out_cached_tokens():
    heard = Heard(
        message_start(input_tokens=10, cache_read_input_tokens=200, cache_creation_input_tokens=30),
        message_delta(output_tokens=9, output_tokens_details={"thinking_tokens": 4}),
    )
    assert heard.usage == tokens(240, 9, read=200, written=30, reasoning=4)
    assert heard.dialect.raw_usage["input_tokens"] == 10


def test_bedrocks_metrics_supply_only_the_counts_that_are_missing():
    metrics = {"inputTokenCount": 10, "outputTokenCount": 8, "cacheReadInputTokenCount": 200}
    stop = MESSAGE_STOP | {"amazon-bedrock-invocationMetrics": metrics}
    heard = Heard(message_start(input_tokens=10), message_delta(output_tokens=9), stop)
    assert heard.usage == tokens(210, 9, read=200)


def test_a_message_has_thinking_text_and_the_clients_tool_calls():
    heard = Heard(
        message_start(),
        *block(0, "thinking", {"thinking": "Hm"}, {"signature": "x"}),
        {"type": "ping"},
        *block(1, "server_tool_use", {"partial_json": '{"q":1}'}, id="s", name="web_search"),
        *block(2, "text", {"text": "Hi"}, text=""),
        *block(3, "tool_use", {"partial_json": '{"n":1}'}, id="a", name="read", input={}),
        *block(4, "tool_use", {"partial_json": ""}, id="b", name="list", input={}),
    )
    assert (heard.answer.reasoning, heard.answer.text) == ("Hm", "Hi")
    assert (heard.calls, heard.call_ids) == ([("read", {"n": 1}), ("list", {})], ["a", "b"])


def test_a_message_ends_only_with_message_stop():
    events = [message_start(), message_delta("max_tokens")]
    assert not Heard(*events).dialect.ended
    dialect = Heard(*events, MESSAGE_STOP).dialect
    assert (dialect.ended, dialect.outcome, dialect.stop_reason) == (True, "length", "max_tokens")


def test_a_message_can_fail_in_mid_stream():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    assert Heard(message_start(), error).dialect.error == "overloaded_error: Overloaded"


# OpenAI Responses

SAID = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "Hi"}]}
CALLED = {"type": "function_call", "id": "f", "call_id": "a", "name": "read", "arguments": "[1]"}


def event(kind, **keys):
    return {"type": f"response.{kind}", **keys}


def ending(status="completed", **response):
    return event(status, response={"id": "resp_1", "status": status, **response})


TEXT_DELTA = event("output_text.delta", output_index=0, item_id="m", delta="Hi")
CALL_ADDED = event("output_item.added", output_index=1, item=CALLED | {"arguments": ""})
CALL_DELTA = event("function_call_arguments.delta", output_index=1, item_id="f", delta="[1]")
ITEMS_DONE = [
    event("output_item.done", output_index=at, item=item) for at, item in enumerate([SAID, CALLED])
]
FINAL = ending(output=[SAID, CALLED])
RESPONSE_FORMS = {
    "all three": [TEXT_DELTA, CALL_ADDED, CALL_DELTA, *ITEMS_DONE, FINAL],
    "an empty final output": [TEXT_DELTA, CALL_ADDED, CALL_DELTA, ending(output=[])],
    "finished items only": [*ITEMS_DONE, ending(output=[])],
    "the final output only": [FINAL],
    "the call only at the end": [TEXT_DELTA, FINAL],
    "its arguments only at the end": [TEXT_DELTA, CALL_ADDED, FINAL],
    "the text only at the end": [CALL_ADDED, CALL_DELTA, FINAL],
    "ids that change": [
        TEXT_DELTA,
        CALL_ADDED,
        CALL_DELTA | {"item_id": "other"},
        ending(output=[CALLED | {"id": "x"}, SAID | {"id": "y"}]),
    ],
}


@pytest.mark.parametrize("events", RESPONSE_FORMS.values(), ids=RESPONSE_FORMS)
def test_a_response_gives_its_content_once_in_whichever_forms_it_came(events):
    heard = Heard(*events)
    assert (heard.answer.text, heard.calls, heard.call_ids) == ("Hi", [("read", [1])], ["a"])
    assert (heard.dialect.stop_reason, heard.dialect.response_id) == ("completed", "resp_1")


@pytest.mark.parametrize("kind", ["reasoning_text.delta", "reasoning_summary_text.delta"])
def test_a_response_has_reasoning(kind):
    assert Heard(event(kind, delta="Hm")).answer.reasoning == "Hm"


@pytest.mark.parametrize(
    ("last", "hit_limit", "error"),
    [
        (ending("incomplete", incomplete_details={"reason": "max_output_tokens"}), True, None),
        (
            ending("incomplete", incomplete_details={"reason": "content_filter"}),
            False,
            None,
        ),
        (ending("failed", error={"code": "quota", "message": "Spent"}), False, "quota: Spent"),
        ({"type": "error", "code": "quota", "message": "Spent"}, False, "quota: Spent"),
    ],
)
def test_a_response_can_stop_short(last, hit_limit, error):
    dialect = Heard(TEXT_DELTA, last).dialect
    assert (dialect.outcome == "length", dialect.error) == (hit_limit, error)


@pytest.mark.parametrize(("total", "made"), [(15, 5), (18, 8)], ids=["within", "beside"])
def test_a_responses_usage_is_normalised(total, made):
    raw = {
        "input_tokens": 10,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 2},
        "output_tokens": 5,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": total,
    }
    assert Heard(ending(usage=raw)).usage == tokens(10, made, read=4, written=2, reasoning=3)


# Gemini


def candidate(*parts, finish=None, **usage):
    found = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    return {"candidates": [found], "usageMetadata": usage}


def test_geminis_usage_is_cumulative_and_its_output_leaves_out_thoughts():
    counts = {"thoughtsTokenCount": 30, "cachedContentTokenCount": 4, "toolUsePromptTokenCount": 7}
    heard = Heard(
        candidate(promptTokenCount=12, candidatesTokenCount=1),
        candidate(promptTokenCount=10, candidatesTokenCount=15, **counts),
        candidate(trafficType="ON_DEMAND"),
    )
    assert heard.usage == tokens(17, 45, read=4, reasoning=30)


def test_gemini_can_spend_its_limit_on_thoughts():
    heard = Heard(candidate(finish="MAX_TOKENS", promptTokenCount=10, thoughtsTokenCount=30))
    assert (heard.usage, heard.dialect.outcome) == (tokens(10, 30, reasoning=30), "length")


@pytest.mark.parametrize("wrapped", [False, True])
def test_parts_marked_thought_are_reasoning(wrapped):
    data = candidate({"text": "Hm", "thought": True}, {"text": "Hi"})
    answer = Heard({"response": data} if wrapped else data).answer
    assert (answer.reasoning, answer.text) == ("Hm", "Hi")


def test_gemini_can_call_one_tool_twice():
    calls = [{"functionCall": {"name": "read", **keys}} for keys in ({"args": {"n": 1}}, {})]
    assert Heard(candidate(*calls)).calls == [("read", {"n": 1}), ("read", {})]


def test_vertex_streams_arguments_by_path():
    partials = [
        {"jsonPath": "$.files[0].name", "stringValue": "a."},
        {"jsonPath": "$.files[0].name", "stringValue": "py"},
        {"jsonPath": "$.depth", "numberValue": 2},
    ]
    calls = [{"name": "read"}, *({"partialArgs": [partial]} for partial in partials)]
    events = [candidate({"functionCall": call | {"willContinue": True}}) for call in calls]
    heard = Heard(*events, candidate({"functionCall": {}}))
    assert heard.calls == [("read", {"files": [{"name": "a.py"}], "depth": 2})]


def test_a_finish_reason_in_mid_answer_is_not_the_end():
    events = [candidate({"text": "a"}, finish="STOP"), candidate({"text": "b"})]
    assert not Heard(*events).dialect.ended
    assert Heard(*events, candidate(finish="STOP")).dialect.ended


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (candidate(finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (candidate(finish="TOO_MANY_TOOL_CALLS"), "TOO_MANY_TOOL_CALLS"),
        ({"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy"}}, "UNAVAILABLE: Busy"),
    ],
)
def test_gemini_can_fail(last, error):
    assert Heard(last).dialect.error == error


# AG-UI


def test_a_run_has_the_assistants_text_and_tool_calls_with_their_results():
    heard = Heard(
        {"type": "RUN_STARTED"},
        {"type": "TEXT_MESSAGE_CHUNK", "role": "user", "delta": "Hello"},
        {"type": "REASONING_MESSAGE_CONTENT", "delta": "Hm"},
        {"type": "TEXT_MESSAGE_START", "role": "assistant"},
        {"type": "TEXT_MESSAGE_CONTENT", "delta": "Hi"},
        {"type": "TOOL_CALL_START", "toolCallId": "a", "toolCallName": "read"},
        {"type": "TOOL_CALL_ARGS", "toolCallId": "a", "delta": '{"n":1}'},
        {"type": "TOOL_CALL_RESULT", "toolCallId": "a", "content": "one"},
        {"type": "RUN_FINISHED"},
    )
    assert (heard.answer.reasoning, heard.answer.text) == ("Hm", "Hi")
    assert (heard.calls, heard.answer.tool_calls[0].result) == ([("read", {"n": 1})], "one")
    assert (heard.dialect.ended, heard.usage) == (True, None)


def test_a_runs_usage_is_the_sum_over_its_models():
    entries = [
        {"model": "large", "inputTokens": 10, "outputTokens": 5, "reasoningTokens": 3},
        {"model": "small", "inputTokens": 20, "outputTokens": 1, "cachedInputTokens": 4},
    ]
    heard = Heard({"type": "RUN_FINISHED", "usage": entries})
    assert (heard.usage, heard.dialect.model) == (tokens(30, 6, read=4, reasoning=3), None)
    assert Heard({"type": "RUN_FINISHED", "usage": entries[:1]}).dialect.model == "large"


def test_a_run_can_fail():
    failure = {"type": "RUN_ERROR", "code": "timeout", "message": "Too slow"}
    assert Heard(failure).dialect.error == "timeout: Too slow"


# Anything else


@pytest.mark.parametrize(
    "data",
    [
        {"text": "Hi", "usage": chat_usage(), "finish_reason": "stop"},
        {"job": 7, "error": "one of many rows was bad"},
        {"type": "turn.response.delta", "payload": {"delta": "Hi"}},
        {"type": "turn.token_count", "payload": {"info": None}},
        {"jsonrpc": "2.0", "method": "notifications/progress"},
    ],
)
def test_an_unknown_dialect_gives_no_guesses(data):
    heard = Heard(data)
    dialect = heard.dialect
    assert (dialect.name, dialect.stop_reason, dialect.error, heard.usage) == (None,) * 4
    assert (heard.answer.text, dialect.ended) == ("", False)


@pytest.mark.parametrize(
    "last",
    [{"jsonrpc": "2.0", "id": 1, "result": {}}, ("turn.response.completed", {"payload": {}}), DONE],
)
def test_some_endings_are_known_without_a_dialect(last):
    assert Heard(last).dialect.ended
