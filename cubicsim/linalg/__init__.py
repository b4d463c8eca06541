"""Vectors, ragged lists, conjugate gradients and the preconditioner."""
