"""What XLA is told, and the folder in which compiled programs are kept."""
