"""Small systems, which have solvers of their own."""
