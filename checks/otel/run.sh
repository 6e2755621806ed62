#!/usr/bin/env bash
# Sends a recorded log to a real Phoenix on loopback, and reads the traces back.
source "$(dirname "$0")/../setup.sh"

make_venv phoenix arize-phoenix 'opentelemetry-sdk<1.45' 'opentelemetry-instrumentation>=0.60b0'
make_venv otel genai-prices openai opentelemetry-exporter-otlp-proto-http
unset "${!OTEL_@}" "${!PHOENIX_@}"
export PYTHONPATH=$PYTHONPATH:$root/checks/frameworks
exec "$build/otel/bin/python" checks/otel/check.py "$build"
