"""Proves a model right at every length, or finds a problem that it gets wrong."""
