#!/usr/bin/env bash
# Runs the sample agent against llama.cpp and a small real model, through each of its three APIs.
# Needs micromamba, or LLAMA_SERVER set to a llama-server program.
source "$(dirname "$0")/../setup.sh"

make_venv real-model anthropic gguf huggingface-hub numpy openai
if [[ -z ${LLAMA_SERVER:-} ]]; then
    LLAMA_SERVER=$build/llama/bin/llama-server
    [[ -x $LLAMA_SERVER ]] || micromamba create --yes --quiet --prefix "$build/llama" \
        --override-channels --channel conda-forge 'llama.cpp=*=cpu*'
fi
python=$build/real-model/bin/python
model=$build/SmolLM2-135M-Instruct.gguf
[[ -f $model ]] || "$python" checks/real_model/convert.py HuggingFaceTB/SmolLM2-135M-Instruct "$model"
exec "$python" checks/real_model/check.py "$LLAMA_SERVER" "$model" "$build/real-model-logs"
