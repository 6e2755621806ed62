"""No event or request raises, and all that the dialects report has its declared type."""

import json

from mutation import Choices, bent_events, bent_request

from sselog.protocol import requests
from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter


def check(choices: Choices) -> None:
    if choices.ConsumeIntInRange(0, 4) == 4:
        _check_request(bent_request(choices))
        return
    interpreter, answer = Interpreter(), Answer()
    for name, data in bent_events(choices):
        answer.add(interpreter.feed(name, data if isinstance(data, str) else json.dumps(data)))
    dialect = interpreter.dialect
    texts = [answer.text, answer.reasoning, answer.refusal]
    texts += [dialect.model, dialect.response_id, dialect.stop_reason, dialect.error]
    for call in answer.tool_calls:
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
    assert isinstance(requests.model_of("/v1/messages", body), str | None)
    assert isinstance(requests.params_of(body), dict)
