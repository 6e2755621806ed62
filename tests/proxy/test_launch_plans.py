"""Where each agent is sent, and where the proxy sends it on. Nothing here connects anywhere."""

import json
import os
from pathlib import Path

import pytest

from sselog.errors import SettingError
from sselog.proxy.launch import plan_for

PROXY, GATEWAY, OTHER = "http://127.0.0.1:9", "http://127.0.0.1:1/gateway", "http://127.0.0.1:2"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    (tmp_path / "project/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")

    def make(*command, files=(), upstreams=(), **variables):
        monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home"), **variables})
        for name, content in dict(files).items():
            (path := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return plan_for(list(command), PROXY, dict(upstreams))

    return make


def claude_settings(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def opencode_settings(provider, url):
    return {"provider": {provider: {"options": {"baseURL": url}}}}


def test_claude_goes_on_to_the_strongest_of_its_settings(plan):
    assert plan("claude").routes == {"/anthropic": "https://api.anthropic.com"}
    files = {"~/.claude/settings.json": claude_settings(GATEWAY)}
    assert plan("claude", files=files, ANTHROPIC_BASE_URL=OTHER).routes["/anthropic"] == GATEWAY
    made = plan("claude", "--settings=" + json.dumps(claude_settings(OTHER) | {"model": "m"}), "-c")
    assert (made.routes["/anthropic"], made.command[2:]) == (OTHER, ["-c"])
    merged = json.loads(Path(made.command[1].removeprefix("--settings=")).read_text())
    assert (merged["model"], merged["env"]["ANTHROPIC_BASE_URL"]) == ("m", f"{PROXY}/anthropic")


def test_a_projects_files_choose_no_upstream_until_they_are_trusted(plan):
    files = {".claude/settings.json": claude_settings(GATEWAY)}
    files[".env"] = f"export GOOGLE_GEMINI_BASE_URL='{GATEWAY}' # ours"
    for agent in ("claude", "gemini"):
        with pytest.raises(SettingError, match="--upstream"):
            plan(agent, files=files)
    assert plan("gemini", upstreams={"/gemini": OTHER}).routes["/gemini"] == OTHER
    trust = {"~/.claude.json": {"projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}}}
    assert plan("claude", files=trust).routes["/anthropic"] == GATEWAY


def test_claudes_local_settings_count_in_a_subfolder(plan, monkeypatch):
    files = {"../.claude/settings.local.json": claude_settings(GATEWAY)}
    files["~/.claude.json"] = {"projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}}
    os.mkdir("source")
    monkeypatch.chdir("source")
    assert plan("claude", files=files).routes["/anthropic"] == GATEWAY


def test_claudes_commands_for_background_sessions_are_left_as_they_are(plan):
    assert plan("claude", "stop", "c7f66c04").command == ["claude", "stop", "c7f66c04"]


def test_damaged_settings_are_not_passed_over(plan):
    with pytest.raises(SettingError, match=r"config\.toml"):
        plan("codex", files={"~/.codex/config.toml": "openai_base_url = "})


@pytest.mark.parametrize(
    ("login", "upstream"),
    [
        ({"OPENAI_API_KEY": "made-up"}, "https://api.openai.com/v1"),
        ({"OPENAI_API_KEY": "k", "auth_mode": "chatgpt"}, "https://chatgpt.com/backend-api/codex"),
        ({"tokens": {}}, "https://chatgpt.com/backend-api/codex"),
    ],
)
def test_codex_keeps_its_login(plan, login, upstream):
    made = plan("codex", "exec", "Hi", files={"~/.codex/auth.json": login})
    assert made.command == ["codex", "-c", f'openai_base_url="{PROXY}/openai"', "exec", "Hi"]
    assert made.routes == {"/openai": upstream}
    assert (made.routes | made.key_routes) == {"/openai": "https://api.openai.com/v1"}


def test_codex_sends_a_key_to_its_gateway_too(plan):
    assert not plan("codex", "-c", f"openai_base_url={GATEWAY}").key_routes


@pytest.mark.parametrize("choice", [["-c", "model_provider=firm"], ["--profile", "work"]])
def test_codex_keeps_its_provider(plan, choice):
    config = f'profiles.work.model_provider = "firm"\nmodel_providers.firm.base_url = "{GATEWAY}"'
    made = plan("codex", "exec", *choice, "-c", "a=1", "Hi", files={"~/.codex/config.toml": config})
    assert made.command[-3:] == ["-c", f'model_providers.firm.base_url="{PROXY}/firm"', "Hi"]
    assert made.routes == {"/firm": GATEWAY}


def test_gemini_keeps_its_way_to_sign_in(plan):
    made = plan(
        "gemini", files={"~/.gemini/.env": f"GEMINI_API_KEY=k\nCODE_ASSIST_ENDPOINT={OTHER}"}
    )
    own = "https://generativelanguage.googleapis.com"
    assert made.routes == {"/gemini": own, "/code-assist": OTHER}
    assert made.environment["GEMINI_CLI_AUTH_OVERRIDE"] == "gemini-api-key"
    login = {"security": {"auth": {"selectedType": "oauth-personal"}}}
    made = plan("gemini", files={"~/.gemini/settings.json": login})
    assert "GEMINI_CLI_AUTH_OVERRIDE" not in made.environment


def test_opencode_is_redirected_for_the_providers_that_it_has(plan):
    files = {
        "~/.config/opencode/opencode.json": opencode_settings("firm", OTHER),
        "opencode.jsonc": '{"provider": {"firm": {"options": {"baseURL": "{env:URL}",}}}} // "a',
        "~/.local/share/opencode/auth.json": {"openai": {"type": "oauth"}},
    }
    keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "made-up")
    made = plan("opencode", files=files, URL=GATEWAY, OPENCODE_CONFIG_CONTENT='{"a": 1}', **keys)
    assert made.routes == {
        "/anthropic": "https://api.anthropic.com/v1",
        "/firm": GATEWAY,
        "/opencode": "https://opencode.ai/zen/v1",
    }
    content = json.loads(made.environment["OPENCODE_CONFIG_CONTENT"])
    assert (content["a"], content["provider"]["firm"]["options"]["baseURL"]) == (1, f"{PROXY}/firm")


def test_any_program_gets_the_usual_variables(plan):
    made = plan("node", upstreams={"/groq": OTHER}, ANTHROPIC_BASE_URL=f"{GATEWAY}/v1")
    assert made.environment["GROQ_BASE_URL"] == f"{PROXY}/groq"
    assert made.routes["/openai"] == "https://api.openai.com/v1"
    assert made.routes["/anthropic/messages"] == f"{GATEWAY}/v1/messages"
    assert made.routes["/anthropic/v1"] == f"{GATEWAY}/v1"


@pytest.mark.parametrize("line", ["OPENAI_BASE_URL={}", "OPENAI_API_BASE: `{}`"])
def test_a_gateway_in_a_dotenv_file_is_not_overruled_in_silence(plan, line):
    with pytest.raises(SettingError, match=r"\.env sets OPENAI_.*--upstream openai=URL"):
        plan("node", files={".env": line.format(GATEWAY)})
    assert plan("node", upstreams={"/openai": GATEWAY}).routes["/openai"] == GATEWAY
    assert plan("node", OPENAI_BASE_URL=OTHER).routes["/openai"] == OTHER


def test_each_of_openais_variables_keeps_its_own_upstream(plan):
    def upstreams(**variables):
        made = plan("node", **variables)
        urls = (made.environment.get(f"OPENAI_{name}") for name in ("BASE_URL", "API_BASE"))
        return [url and made.routes[url.removeprefix(PROXY)] for url in urls]

    assert upstreams() == ["https://api.openai.com/v1"] * 2
    assert upstreams(OPENAI_API_BASE=OTHER) == [None, OTHER]
    assert upstreams(OPENAI_BASE_URL=GATEWAY, OPENAI_API_BASE=OTHER) == [GATEWAY, OTHER]


def test_a_bad_base_url_is_named_by_its_provider(plan):
    with pytest.raises(SettingError, match=r"set for gemini: .* a query"):
        plan("node", GOOGLE_GEMINI_BASE_URL=f"{GATEWAY}?key=1")


def test_a_firewalls_proxy_is_not_asked_for_loopback(plan):
    assert plan("node", HTTP_PROXY=OTHER, no_proxy="a").environment["NO_PROXY"] == "a,127.0.0.1"


def test_a_cloud_is_named_as_the_reason_for_no_recording(plan):
    assert "CLAUDE_CODE_USE_BEDROCK" in plan("claude", CLAUDE_CODE_USE_BEDROCK="1").obstacle


def test_an_upstream_that_would_not_be_used_is_refused(plan):
    with pytest.raises(SettingError, match="no provider openai"):
        plan("claude", upstreams={"/openai": OTHER})
