import json
import re
import time

import pytest

from sselog.processors import Redact

# Assembled here, so that no scanner takes this file for a leak.
FILL = "Ab1" * 12
SECRETS = [prefix + FILL for prefix in ("sk-", "sk-ant-api03-", "AIza", "ghp_", "hf_", "xoxb-")]
SECRETS += ["AKIA" + "Q7" * 8, f"eyJ{FILL}.eyJ{FILL}.{FILL}"]
SECRETS += ["-----BEGIN RSA " + "PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----"]
FOUND = {
    "secret": SECRETS,
    "email": [
        "anna.b+x@mail.example.org",
        "zoë@exämple.org",
        "o'neil@example.ie",
        "a%40example.io",
    ],
    "phone": [
        "+1 415 555 0142",
        "(415) 555-0142",
        "415.555.0142",
        "+442079460958",
        "020 7946 0958",
    ],
    "card": ["4111111111111111", "4111 1111 1111 1111", "3782-822463-10005"],
}


def redact(value, **options):
    return Redact(**options)(None, "info", {"event": "e", "value": value})["value"]


@pytest.mark.parametrize(("kind", "text"), [(k, t) for k, texts in FOUND.items() for t in texts])
def test_each_built_in_rule_finds_its_kind_and_nothing_around_it(kind, text):
    assert redact(f"see '{text}'. Then") == f"see '[redacted:{kind}]'. Then"
    cut_off = json.dumps({"a": f"line\n{text} é"})[:-2]
    assert redact(cut_off) == f'{{"a": "line\\n[redacted:{kind}] \\u00e9'


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Authorization: Bearer abc123def", "Authorization: Bearer [redacted:secret]"),
        ("postgres://app:p@ss@db/x", "postgres://app:[redacted:secret]@db/x"),
        ("export API_KEY=hunter2; ls", "export API_KEY=[redacted:secret]; ls"),
        ('password: "two words" next', 'password: "[redacted:secret]" next'),
        ('api_key: str = "abc"', 'api_key: str = "[redacted:secret]"'),
        ("'password' => 'abc'", "'password' => '[redacted:secret]'"),
        ('env["API_KEY"] := "abc"', 'env["API_KEY"] := "[redacted:secret]"'),
        ("**API key:** abc123 next", "**API key:** [redacted:secret] next"),
        ("Cookie: a=1; session=abc\nHost: x", "Cookie: [redacted:secret]\nHost: x"),
        ("请联系anna@example.org谢谢", "请联系[redacted:email]谢谢"),
        ("\x1b[1mzoe@\x1b[Kexample.org\x1b[0m", "\x1b[1m[redacted:email]\x1b[0m"),
        ("İİ --password abc -v", "İİ --password [redacted:secret] -v"),
        (f"--token {FILL * 20} -v", "--token [redacted:secret] -v"),
        (
            "PASSWORD=a&b,c\n?token=abc&x=1",
            "PASSWORD=[redacted:secret]\n?token=[redacted:secret]&x=1",
        ),
        (["mysql", "-pabc", "shop"], ["mysql", "-p[redacted:secret]", "shop"]),
        ({"name": "TOKEN", "value": "a"}, {"name": "TOKEN", "value": "[redacted:secret]"}),
        ("2221000000000009 2720990000000007", "[redacted:card] [redacted:card]"),
        ("4111 1111 1111 1111 123", "[redacted:card] 123"),
    ],
)
def test_what_is_found_by_its_setting(text, left):
    assert redact(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "on 2026-12-25 at 09:14:03, or 01-02-2026 12:00", "react@18.2.0 and a@b",
        "192.168.100.1000",
        "1766654043256 0.4111111111111111 4111111111111112", "the bearer presented a token: today",
        "task-management-for-large-teams", "max_tokens=4096 x+1 = 12", '{ "spaced" : 1.50 }',
        "def f(token: str, password: str) -> None: token = next(tokens)", "+1234567.89",
        "actions/checkout@v4.1.1 icon@2x.png a@b.T",
        "019b0000-0000-7000-8000-0000000000a1",
    ],
)  # fmt: skip
def test_ordinary_text_is_untouched(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "name",
    ["x-api-key", "X-API-Key", "X-Auth-Key", "X-Secret-Key", "x-access-key", "FB_PAGE_TOKEN",
     "PAGE_TOKEN", "--with-password"],
)  # fmt: skip
@pytest.mark.parametrize("value", ["sk-1234", "k9Xw2LpQ7vRt", "gateway-prod-secret-2024"])
def test_a_telling_name_hides_any_value(name, value):
    assert redact({name: value}) == {name: "[redacted:secret]"}
    assert redact(f"curl -H '{name}: {value}' h") == f"curl -H '{name}: [redacted:secret]' h"
    assert redact(f"{name}={value}") == f"{name}=[redacted:secret]"


@pytest.mark.parametrize("form", ["password='{}'", 'token: "{}"', "mysql -p'{}'", "PASSWORD={}"])
@pytest.mark.parametrize(
    "value",
    ["$(uper5ecret", "$(uper5ecret)", "$UPERSECRET99", "$UPERSECRET", "$ECRET_PASS1", "{{hunter",
     "${{hunter", "{{Zq8wLm3x}}", "${Zq8wLm3xKp9v}", "<Zq8wLm3x>", "<ab>Lm3x", "%HUNTER%",
     "{correcthorse}", "xxxx!!", ").Zq8wLm3x", "await!"],
)  # fmt: skip
def test_a_password_that_is_only_like_a_stand_in_goes(form, value):
    assert redact(form.format(value)) == form.format("[redacted:secret]")


@pytest.mark.parametrize(
    "text",
    ['password="$DB_PASSWORD"', "TOKEN=$(gh auth token)", "token: ${{ secrets.CI }}", "token=${A}",
     "token: {{ vault.ci }}", "token=%API_TOKEN%", 'f"token={self.api_key}"', "token=<your-token>",
     'getpass("Password: ") or ask("Again")', "page_token=Zq8wLm3x", "--no-password shop"],
)  # fmt: skip
def test_a_whole_stand_in_stays(text):
    assert redact(text) == text


def test_a_key_after_the_start_of_a_placeholder_goes():
    assert FILL not in redact(f"[redacted:ghp_{FILL}]")


def test_keys_numbers_and_json_inside_strings_are_covered_and_stay_json():
    inner = json.dumps(
        {"to": "zoë@example.org", "card": 4111111111111111, "api_key": {"a": 1}}, indent=1
    )
    redacted = redact({"a@example.org": 1, "b@example.org": [inner], "max_tokens": 5})
    assert list(redacted) == ["[redacted:email]", "[redacted:email]~1", "max_tokens"]
    assert json.loads(redacted["[redacted:email]~1"][0]) == {
        "to": "[redacted:email]", "card": "[redacted:card]", "api_key": "[redacted:secret]",
    }  # fmt: skip
    assert redact('{"a": "x@example.org", "a": 1}') == '{"a":1}'


def test_identifiers_are_found_in_their_variants_but_not_inside_ordinary_words():
    names = ["Zoë O'Neil", "Ann", "Will", "霁岚"]
    text = "ZOË  O’NEIL, zoe\u0308_o'neil, Zo%C3%AB%20O%27Neil, "
    text += "ann, AnnLee, 找霁岚吧, Will will plan Annual"
    assert redact(text, identifiers=names).replace("[redacted:identifier]", "#") == (
        "#, #, #, #, #Lee, 找#吧, # will plan Annual"
    )


def test_own_patterns_and_callables_and_a_failing_one_leaves_content_out():
    assert redact("T-12 x", rules=[re.compile(r"T-\d+"), str.upper]) == "[REDACTED:PATTERN] X"
    assert redact("private", rules=[lambda text: None]) == "[sselog hid 7 bytes]"


def test_alone_it_stores_a_delta_as_its_size():
    event = {"event": "turn.agent_message.delta", "delta": "ann", "sid": "s"}
    assert Redact()(None, "info", dict(event)) == event | {"delta": "[sselog hid 3 bytes]"}


@pytest.mark.parametrize(
    "unit",
    ["a", "a@", "a.", "%40", "1", "4 ", "+1", "(", "eyJ", "sk-", "://a:", "token=", "bearer ", "\\",
     "-----BEGIN PRIVATE KEY", '="', "é@é-", "4111", "\x1b[", "\x1b[0m", "\\e[1m", "--password ",
     "--token $A ", "password is a", "token=f(", "token: ", 'token="$(', "<password>", ";pwd=a ",
     '<secret a="', "cookie: ", "key", "token value=", "curl -u ", "mysql -p-", "login ", ":a@tcp",
     "htpasswd -b a ", "identified by ", "echo a|--password-stdin", "auth=('", "ask-", "hf_",
     "/bot1", "sqlplus a/", "mysql -p${A},", "token=$(a ", "token={{ ", "token=$A_", "token=') "],
)  # fmt: skip
@pytest.mark.slow
def test_hostile_repetition_ends(unit):
    """Most take a tenth of a second of CPU, which the machine's load does not add to."""
    began = time.thread_time()
    assert redact(unit * (60_000 // len(unit)) + " a@example.org").endswith("]")
    assert time.thread_time() - began < 10, "a pattern is quadratic"


def test_hostile_lists_and_objects_end():
    members = {f"{at}{key}": "token" for at in range(10_000) for key in ("name", "value")}
    assert (
        redact([members, ["curl", "-u"] * 500, ["--token"] * 20_000, "a@example.org"])[3][-1] == "]"
    )
