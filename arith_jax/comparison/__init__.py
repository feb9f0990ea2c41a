"""Compares runs: reads their scores as rows, and groups, names and ranks them."""
