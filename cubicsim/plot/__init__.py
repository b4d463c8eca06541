"""Figures, animations and film files, for every part that draws with matplotlib."""
