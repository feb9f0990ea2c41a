"""Scores every pair of operands in a window, or a sample of them."""
