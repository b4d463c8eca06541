"""Each engine, set up from the same scene description."""
