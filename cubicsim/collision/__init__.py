"""Distances, collision detection and the broad phase."""
