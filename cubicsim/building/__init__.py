"""Turning a description into the arrays of a model."""
