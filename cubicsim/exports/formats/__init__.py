"""A module for each format in the registry, with `write(run, destination)`, which returns what to open."""
