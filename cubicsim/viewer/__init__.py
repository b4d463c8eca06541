"""Showing runs with OpenGL: in a window, or as pictures and films."""
