"""The structure of requests, without their text, for testing redaction."""
