"""Showing runs with polyscope: in a window, as pictures and films, or in a user's own program."""
