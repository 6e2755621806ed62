"""Sends turns to an OpenTelemetry receiver. Only `receiver` needs the extra `otel`."""
