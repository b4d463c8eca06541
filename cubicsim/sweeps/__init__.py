"""Many worlds of one scene, run as batches."""
