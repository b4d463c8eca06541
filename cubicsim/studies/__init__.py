"""Plots, animations and reports."""
