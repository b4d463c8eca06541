"""Distances, continuous collision detection, the broad phase and islands."""
