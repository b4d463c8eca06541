"""Showing runs with polyscope: in a window, or as pictures and films."""
