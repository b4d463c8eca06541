"""Newton's linear system: its matrix, its preconditioner, and conjugate gradients."""
