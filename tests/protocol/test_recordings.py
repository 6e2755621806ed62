import pytest

from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter
from sselog.protocol.sse import Decoder, parse_block
from support import expected_of, shared_streams

PROVIDER_FIELDS = {
    "anthropic-messages": ("input_tokens", "output_tokens"),
    "openai-chat": ("prompt_tokens", "completion_tokens"),
    "openai-responses": ("input_tokens", "output_tokens"),
    "gemini": ("promptTokenCount", "candidatesTokenCount"),
    "ag-ui": (None, None),
    "cohere": ("input_tokens", "output_tokens"),
    "gemini-interactions": ("total_input_tokens", "total_output_tokens"),
}


def interpret(path):
    interpreter, answer = Interpreter(), Answer()
    for block in map(parse_block, Decoder().feed(path.read_bytes())):
        if block.data is not None:
            answer.add(interpreter.feed(block.name, block.data))
    return interpreter.dialect, answer


@pytest.mark.parametrize("path", shared_streams())
def test_a_recording_gives_its_expected_answer_or_no_guess_at_all(path):
    dialect, answer = interpret(path)
    expected = expected_of(path)
    if path.parent.name == "other" and path.name.startswith("mcp"):
        assert (dialect.name, dialect.raw_usage, dialect.stop_reason) == (None, None, None)
        assert (answer.text, answer.tool_calls) == ("", [])
        return
    assert answer.text == expected["text"]
    assert answer.refusal == expected.get("refusal", "")
    assert [
        {"name": call.name, "arguments": call.arguments}
        | ({"arguments_raw": call.arguments_raw} if call.arguments is None else {})
        for call in answer.tool_calls
    ] == expected["tool_calls"]
    raw = dialect.raw_usage or {}
    assert [raw.get("tokens", raw).get(field) for field in PROVIDER_FIELDS[dialect.name]] == [
        expected["input_tokens"],
        expected["output_tokens"],
    ]
    assert dialect.stop_reason == expected["stop_reason"]
    assert (dialect.error is None) == ("error" not in expected)
    assert expected.get("error", "") in (dialect.error or "")
