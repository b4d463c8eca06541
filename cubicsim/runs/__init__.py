"""Running scenes, and the folders that runs are kept in."""
