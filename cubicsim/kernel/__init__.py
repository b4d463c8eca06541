"""JAX for one item at a time, run as native code on a CPU or through XLA on any device. No physics."""
