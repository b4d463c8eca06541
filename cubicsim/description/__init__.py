"""A validated scene as plain data, and what follows from it alone: its masses and its surface."""
