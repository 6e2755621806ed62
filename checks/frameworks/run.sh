#!/usr/bin/env bash
# Runs agent frameworks, unchanged, under `sselog run` against loopback servers: run.sh [PREFIX...]
source "$(dirname "$0")/../setup.sh"

make_venv frameworks 'pydantic-ai-slim[anthropic,google,openai]' google-genai langchain \
    langchain-openai langgraph mcp openai-agents fastapi uvicorn
make_venv litellm litellm # it brings aiohttp
python=$build/frameworks/bin/python
# Kept apart, because google-genai changes its HTTP client once it can import aiohttp.
[[ -d $build/aiohttp ]] ||
    "$python" -m pip install --quiet --disable-pip-version-check --target "$build/aiohttp" aiohttp
exec "$python" checks/frameworks/check.py "$build" "$@"
