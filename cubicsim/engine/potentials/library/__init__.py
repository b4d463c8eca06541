"""A file for each energy. The registry finds every `Energy` that one declares."""
