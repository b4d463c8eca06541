"""Errors, statuses, limits on size, and writing files and users' text safely."""
