"""Sketches and linkages in the plane."""
