"""Elastic energies, one file a material."""
