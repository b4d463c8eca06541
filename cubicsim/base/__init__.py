"""Errors, statuses, limits on size, validation, and writing files and users' text safely."""
