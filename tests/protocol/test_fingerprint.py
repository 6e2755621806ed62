import pytest
from blake3 import blake3

from sselog.protocol.fingerprint import fingerprint

BODY = {"model": "m", "messages": [{"role": "user", "content": "é"}], "temperature": 1}


@pytest.mark.parametrize(
    ("path", "body", "canonical"),
    [
        (
            "/v1/chat/completions",
            BODY | {"stream": True},
            '{"body":{"messages":[{"content":"é","role":"user"}],"model":"m","temperature":1},'
            '"endpoint":"POST /chat/completions"}',
        ),
        (
            "/v1beta/models/g:streamGenerateContent",
            {"generationConfig": {"topP": 0.95, "temperature": 0.0, "seed": None}},
            '{"body":{"generationConfig":{"temperature":0,"topP":0.95}},'
            '"endpoint":"POST /models/g:streamGenerateContent"}',
        ),
        ("/ask?q=1", {"user": "a"}, '{"body":{"user":"a"},"endpoint":"POST /ask?q=1"}'),
        (
            "/messages",
            {"a": 1e-7, "b": 1e21, "c": [1.0, "\n\x01/"]},
            '{"body":{"a":1e-7,"b":1e+21,"c":[1.0,"\\n\\u0001/"]},"endpoint":"POST /messages"}',
        ),
    ],
)
def test_the_canonical_form_never_changes(path, body, canonical):
    assert fingerprint("POST", path, body) == blake3(canonical.encode()).hexdigest()


def test_operational_differences_do_not_count():
    other = {
        "user": "u",
        "metadata": {"a": 1},
        "seed": None,
        **dict(reversed(BODY.items())),
        "temperature": 1.0,
    }
    assert fingerprint("POST", "/gateway/chat/completions", other) == fingerprint(
        "post", "/v1/chat/completions", BODY
    )


@pytest.mark.parametrize(
    "key", ["model", "messages", "tools", "top_p", "stop", "response_format", "new"]
)
def test_what_a_model_would_notice_counts(key):
    assert fingerprint("POST", "/responses", BODY | {key: "x"}) != fingerprint(
        "POST", "/responses", BODY
    )
