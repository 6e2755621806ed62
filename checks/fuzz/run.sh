#!/usr/bin/env bash
# Fuzzes each target with atheris, one at a time: run.sh [SECONDS [TARGET...]]
# FUZZ_STREAMS names a folder of more *.sse recordings to mutate (default: ../shared/streams).
# An input that fails is saved; `run.sh FILE TARGET` runs it again.
source "$(dirname "$0")/../setup.sh"

make_venv fuzz atheris brotli zstandard
limit=${1:-180}
targets=("${@:2}")
((${#targets[@]})) || targets=(decoder dialects recording reader requests proxy agents)
export FUZZ_STREAMS=${FUZZ_STREAMS:-$root/../shared/streams}

status=0
for target in "${targets[@]}"; do
    fuzz=(nice "$build/fuzz/bin/python" checks/fuzz/main.py "$target")
    if [[ -f $limit ]]; then
        exec "${fuzz[@]}" "$limit"
    fi
    work=$build/fuzz-work/$target
    mkdir -p "$work/corpus"
    if "${fuzz[@]}" "$work/corpus" -artifact_prefix="$work/" -max_total_time="$limit" \
        -max_len=256 -len_control=0 -timeout=30 >"$work/output" 2>&1; then
        echo "$target: $(grep '^Done' "$work/output")"
    else
        grep -v '^#[0-9]' "$work/output" | tail -n 40
        echo "$target: FAILED"
        status=1
    fi
done
exit $status
