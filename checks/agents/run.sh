#!/usr/bin/env bash
# Runs the real coding agents under `sselog run` against a loopback provider: run.sh [AGENT...]
# It needs Linux, Node, git, tmux, iproute2 and about 1.5 GB of disk.
source "$(dirname "$0")/../setup.sh"

make_venv agents aiohttp backports.zstd genai-prices psutil
packages='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
    opencode-ai@1.19.5'
if [[ $(cat "$build/npm/.packages" 2>/dev/null) != "$packages" ]]; then
    npm install --silent --ignore-scripts --prefix "$build/npm" $packages
    echo "$packages" >"$build/npm/.packages"
fi

# The agents contact their makers if they can, so they get no network but loopback.
isolated=(unshare --net)
[[ $EUID == 0 ]] || isolated+=(--map-root-user)
PATH=$PATH:/usr/sbin exec "${isolated[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
    "$build/agents/bin/python" checks/agents/check.py "$build/npm" "$build/agent-logs" "$@"
