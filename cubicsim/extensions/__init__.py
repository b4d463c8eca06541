"""Barriers, energies and force fields from a user's own file."""
