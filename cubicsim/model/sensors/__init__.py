"""A file for each kind of sensor. All read a state alone, by NumPy or, where it is traced, by JAX."""
