"""On the host: from a description to the engine's tables."""
