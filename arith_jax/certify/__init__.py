"""Proves a model right on every problem, or finds one that it gets wrong."""
