"""Plain structlog processors."""
