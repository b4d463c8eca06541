"""Errors, statuses, limits on size, validation, and writing a file whole."""
