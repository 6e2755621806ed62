#!/usr/bin/env bash
# Shows what sselog, claude-tap, ccusage and agentsview make of the same Claude Code session.
# It needs Linux, Node, git and iproute2. docs/comparison.md rests on what it prints.
source "$(dirname "$0")/../setup.sh"

make_venv peers aiohttp backports.zstd genai-prices psutil claude-tap==0.1.146 agentsview==0.46.1
npm install --silent --ignore-scripts --prefix "$build/peers-npm" \
    @anthropic-ai/claude-code@2.1.358 ccusage@20.0.24

# These programs contact their makers if they can, so they get no network but loopback.
isolated=(unshare --net)
[[ $EUID == 0 ]] || isolated+=(--map-root-user)
PYTHONPATH=$PYTHONPATH:$root/checks/agents PATH=$PATH:/usr/sbin \
    exec "${isolated[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
    "$build/peers/bin/python" checks/peers/side_by_side.py "$build/peers-npm" "$build/peer-logs"
