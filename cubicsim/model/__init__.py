"""The arrays that describe a world and its state."""
