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


RELEASED = {
    "/v1/chat/completions?api-version=1": "df9e7831857bac94",
    "/x/v1/responses/": "aa5d4e07000e87d7",
    "/v1/messages": "d786cd315be19276",
    "/v1/models/m:streamRawPredict": "14142e0665fed90c",
    "/v1/models/m:generateContent": "337794331bdbf680",
    "/v1/models/m:streamGenerateContent?alt=sse": "8f5ecd6e312a0b54",
    "/v1/completions": "621dd18f0f809e24",
    "/v1/responses/compact": "7ffeb4ac5bacf150",
    "/v1/models/m:rawPredict": "6b16c3d7de634f76",
    "/v1beta/interactions": "25068a42280415f3",
    "/v1/chat": "37b02400ad059053",
    "/v2/chat": "3f563a9a5ae077d1",
    "/v1/embeddings": "da2a3cc7435d399e",
    "/v2/embed": "2c7cd51534be902d",
    "/v1/models/m:embedContent": "38fff3fdae1d932c",
    "/v1/models/m:batchEmbedContents": "466f6f50735fc974",
    "/v1/models/text-embedding-005:predict": "e247aa5150d5e6a0",
}


@pytest.mark.parametrize("target", RELEASED)
def test_a_fingerprint_is_what_the_first_release_computed(target):
    body = {"model": "m", "input": "Hi", "stream": True, "top_p": 1.0}
    assert fingerprint("POST", target, body)[:16] == RELEASED[target]
