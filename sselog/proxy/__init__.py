"""A reverse proxy that records what it relays, for programs in any language."""
