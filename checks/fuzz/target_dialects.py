"""No event or request raises, and all that the dialects report has its declared type."""

import json

from mutation import Choices, bent_events, bent_request

from sselog.format import parse_json
from sselog.protocol import endpoints, requests
from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter
from sselog.protocol.summary import StreamSummary, revised
from sselog.protocol.vectors import without_vectors


def check(choices: Choices) -> None:
    if choices.ConsumeIntInRange(0, 4) == 4:
        _check_request(bent_request(choices))
        return
    interpreter, events = Interpreter(), bent_events(choices)
    answer, summary = Answer(), StreamSummary(0.0)
    for name, data in events:
        text = data if isinstance(data, str) else json.dumps(data)
        answer.add(interpreter.feed(name, text))
        summary.add(name, parsed := parse_json(text, text), 0.0)
        whole, its_answer = Interpreter(), Answer()  # any event could also be a whole response
        its_answer.add(whole.feed_body(parsed))
        _check_answer(whole, its_answer)
        without_vectors(parsed)
    _check_answer(interpreter, answer)
    assert all(isinstance(call.arguments_raw, str) for call in summary.tool_calls)
    end = summary.payload("eof", None, 0.0)
    del end["streamed"]  # as the first release wrote it
    assert revised(end)["usage"] == end["usage"]


def _check_answer(interpreter: Interpreter, answer: Answer) -> None:
    dialect = interpreter.dialect
    texts = [answer.text, answer.reasoning, answer.refusal]
    texts += [dialect.model, dialect.response_id, dialect.stop_reason, dialect.error]
    texts += [dialect.service_tier, dialect.why]
    for call in answer.tool_calls + answer.provider_calls:
        texts += [call.name, call.id, call.result, call.arguments_raw]
        assert call.arguments == {} or call.arguments_raw
    for text in texts:
        assert text is None or text.encode() is not None
    for count in (interpreter.usage or {}).values():
        # jq rounds larger numbers
        assert count is None or (type(count) is int and 0 <= count < 2**53), dialect.raw_usage


def _check_request(body: object) -> None:
    messages = requests.messages_of(body)
    new = requests.new_messages(messages)
    assert new == messages[len(messages) - len(new) :]
    if prompt := requests.latest_prompt(messages):
        assert isinstance(prompt.text, str)
        assert prompt.is_new == any(message is messages[prompt.position] for message in new)
    assert all(isinstance(result.text, str) for result in requests.tool_results(messages))
    assert isinstance(endpoints.model_of("/v1/messages", body), str | None)
    for path in ("/v1/chat", "/completions", "/responses", "/interactions", "/embed"):
        assert isinstance(endpoints.is_model_call(path, body), bool)
    assert isinstance(requests.params_of(body), dict)
