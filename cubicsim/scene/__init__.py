"""Scenes: describing, validating and building them."""
