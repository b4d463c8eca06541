"""The unknowns of a substep, and what moves by a script."""
