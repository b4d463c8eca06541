"""The step loop as Python calls it."""
