"""Masses on a line."""
