"""Invented credentials. They are put together here, so that no scanner takes them for real."""

import base64
import random
import re
import string
from urllib.parse import quote

_CHANCE = random.Random(22)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_CHANCE.choices(alphabet, k=length))


_KEY_LINES = [base64.b64encode(_CHANCE.randbytes(48)).decode() for _ in range(3)]
_DASHES = "-" * 5

# Each is a text with {} where its secret goes, and that secret.
FORMS = {
    "openai": ("the key sk-proj-{} was refused", noise(56)),
    "anthropic": ("sk-ant-{}", "api03-" + noise(80)),
    "github": ("git push with ghp_{}.", noise(36)),
    "google": ("(AIza{})", noise(35)),
    "aws": ("id AKIA{} ", noise(16, string.ascii_uppercase + "234567")),
    "jwt": ("sent eyJ{} twice", f"{noise(30)}.eyJ{noise(40)}.{noise(43)}"),
    "url": ("postgres://app:{}@db.internal/shop", noise(14)),
    "query": ("GET https://shop.example/v1?page=2&access_token={}&x=1", noise(30)),
    "encoded": (quote("https://app:", safe="") + "{}" + quote("@db/shop", safe=""), noise(14)),
    "env": ("DEBUG=1\nDB_PASSWORD={}\nPORT=5432", "plum-Otter-4471"),
    "json": ('{{"client_secret": "{}", "id": 7}}', noise(24)),
    "yaml": ("db:\n  password: {}\n  port: 1", noise(12)),
    "header": ("> Authorization: Bearer {}\n> Accept: */*", noise(40)),
    "colour": ("\x1b[1;31msk-proj-\x1b[0m{}\n", noise(48)),
    "private key": (
        f"{_DASHES}BEGIN PRIVATE KEY{_DASHES}\n{{}}\n{_DASHES}END PRIVATE KEY{_DASHES}",
        "\n".join(_KEY_LINES),
    ),
    "qualified": ("AWS_BEARER_TOKEN_BEDROCK={}\nAWS_REGION=us-east-1", f"ABSK{noise(90)}=="),
    "xml": ("<Credentials><SessionToken>{}</SessionToken></Credentials>", f"+{noise(300)}="),
    "signed": ("SignedHeaders=host;x-amz-date, Signature={}\n", noise(64, "0123456789abcdef")),
    "after a URL": ("https://a.example/?next=https://b.example/x&sig={}", noise(32)),
    "presigned": (
        "https://b.s3.example/k?X-Amz-Security-Token={}&X-Amz-Expires=60",
        quote(f"{noise(200)}+/{noise(200)}==", safe=""),
    ),
    "curl": ("curl -sS -X POST \\\n  -u deploy:{} https://ci.example/job", noise(14)),
    "curl, quoted": ("curl https://ci.example/job --user 'deploy:{}'", noise(14)),
    "Dockerfile": ("FROM debian\nENV DB_PASSWORD {}\nEXPOSE 80", noise(14)),
    "netrc": ("machine git.example\n  login deploy\n  password {}\n", noise(14)),
    "curl, after a proxy": ("curl -U proxy:$PASSWORD -u deploy:{} https://ci.example", noise(14)),
    "curl, after a header": ("curl -H 'Accept: text/csv; charset=utf-8' -u \":{}\"", noise(14)),
    "curl, key as user": ("curl https://pay.example -u sk_live_{}: -d a=1", noise(24)),
    "token as user": ("git clone https://{}@git.example/shop", noise(32)),
    "netrc, long host": (
        "machine shop-111122223333.d.packages.eu-west-2.cloud.example login ci password {}\n",
        noise(14),
    ),
}
TEXTS = {name: text.format(secret) for name, (text, secret) in FORMS.items()}
ALL_OF_THEM = "\n".join(TEXTS.values())


def leaked(text):
    """The forms of which eight characters in a row are in the text."""
    # A log repeats itself, so each run of the secrets' characters is searched only once.
    alphabet = "".join({character for _, secret in FORMS.values() for character in secret})
    runs = "\0".join(set(re.findall(f"[{re.escape(alphabet)}]{{8,}}", text)))
    return [
        name
        for name, (_, secret) in FORMS.items()
        if any(secret[at : at + 8] in runs for at in range(len(secret) - 7))
    ]


def in_parts(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]
