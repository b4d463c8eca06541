"""Meshes: reading, mending and measuring them."""
