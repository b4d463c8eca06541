"""Many worlds of one scene, run side by side."""
