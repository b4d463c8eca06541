"""Errors, statuses, limits on size, and writing a file whole."""
