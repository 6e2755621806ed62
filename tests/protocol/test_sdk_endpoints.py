"""Walks the endpoints of the installed SDKs, so that a new one has to be decided on."""

import ast
import importlib
import re
import typing
from pathlib import Path

import pydantic
import pytest

from sselog.protocol.endpoints import dialect_of
from sselog.protocol.providers import is_a_providers, may_be_billed

# These may set a model to work, and sselog only counts them. docs/recording.md says so.
COUNTED = {
    "openai": """
        /agents/automations/x /agents/automations/x/invocations /agents/automations/x/resume
        /agents/sessions /agents/sessions/x /agents/sessions/x/events /batches
        /content_provenance_checks /evals /evals/x /evals/x/runs /fine_tuning/alpha/graders/run
        /fine_tuning/jobs /fine_tuning/jobs/x/resume /live/sessions /live/sessions/x/accept
        /live/sessions/x/fork /live/sessions/x/refer /realtime/calls /realtime/calls/x/accept
        /realtime/calls/x/refer /realtime/sessions /realtime/transcription_sessions /threads/runs
        /threads/x/runs /threads/x/runs/x /threads/x/runs/x/submit_tool_outputs /videos
        /videos/characters /videos/edits /videos/extensions /videos/x/remix
    """,
    "anthropic": """
        /v1/compliance/review/cases/x/respond /v1/deployments /v1/deployments/x
        /v1/deployments/x/run /v1/deployments/x/unpause /v1/dreams /v1/messages/batches /v1/sessions
        /v1/sessions/x /v1/sessions/x/events
    """,
    "google": """
        /models/x:asyncBatchEmbedContent /models/x:batchGenerateContent /models/x:predict
        /models/x:predictLongRunning /v1/triggers /v1/triggers/x/executions
        /x/tuningJobs:validateReinforcementTuningReward /x:importFile
    """,
}
# The `usage` in their answers is of storage, or of work that another request began.
NO_NEW_USAGE = re.compile(r"/vector_stores|/(cancel|archive)$|/chat/completions/x$")


def reports_usage(kind):
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        return "usage" in kind.model_fields
    return any(map(reports_usage, typing.get_args(kind)))


def posts_of(package):
    """Yield each path that a generated SDK posts to, and whether its answer has a usage."""
    root = Path(importlib.import_module(package).__file__).parent
    for file in (root / "resources").rglob("*.py"):
        if "self._post(" not in (source := file.read_text()):
            continue
        module = importlib.import_module(
            ".".join(file.relative_to(root.parent).with_suffix("").parts)
        )
        for call in ast.walk(ast.parse(source)):
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "_post":
                path = next(n.value for n in ast.walk(call.args[0]) if isinstance(n, ast.Constant))
                answer = next(each.value for each in call.keywords if each.arg == "cast_to")
                names = [each.id for each in ast.walk(answer) if isinstance(each, ast.Name)]
                yield path, any(reports_usage(getattr(module, name, None)) for name in names)


def posts_of_google():
    root = Path(importlib.import_module("google.genai").__file__).parent
    for file in root.glob("*.py"):
        for path in re.findall(r"'([\w{}/]+:[a-z][A-Za-z]+)[?']", file.read_text()):
            yield "/" + path.replace("{model}", "models/x"), False
    for file in (root / "_gaos").glob("*.py"):
        for path in re.findall(r'method="POST",\s+path="([^"]+)"', file.read_text()):
            yield path.replace("{api_version}", "v1"), False


@pytest.mark.parametrize("sdk", COUNTED)
def test_each_endpoint_is_read_or_counted_or_free(sdk):
    found = posts_of_google() if sdk == "google" else posts_of(sdk)
    posts = {re.sub(r"\{\w+\}", "x", path).partition("?")[0]: has for path, has in found}
    unread = {path for path in posts if not dialect_of(path)}
    assert len(posts) - len(unread) >= 1
    assert sorted(filter(may_be_billed, unread)) == sorted(COUNTED[sdk].split())
    free = [path for path in unread if not may_be_billed(path)]
    assert [path for path in free if posts[path] and not NO_NEW_USAGE.search(path)] == []


@pytest.mark.parametrize(
    ("url", "is_counted"),
    [
        ("https://eu.api.openai.com/v1/videos", True),
        ("https://x.openai.azure.com/openai/v1/videos", True),
        ("https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/l/m:predict", True),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/async-invoke", True),
        ("https://openrouter.ai/api/v1/videos", True),
        ("https://api.anthropic.com/v1/messages/count_tokens", False),
        ("https://api.anthropic.com/api/event_logging/batch", False),
        ("https://api.openai.com.example.org/v1/videos", False),
        ("https://storage.googleapis.com/v1/videos", False),
    ],
)
def test_providers_are_known_by_their_hosts(url, is_counted):
    path = "/" + url.split("/", 3)[3]
    assert (is_a_providers(url, "") and may_be_billed(path)) == is_counted
