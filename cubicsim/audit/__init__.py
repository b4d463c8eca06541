"""Judging a run's motion in float64, with code that the solver does not use."""
