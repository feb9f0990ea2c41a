"""Compares runs: reads their scores as rows, and groups, names and ranks them."""

FIT = 0.95
"""The default threshold. A run with less in its training range has not learned its task."""
