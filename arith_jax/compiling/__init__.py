"""Compiles a config's programs for a TPU, on a machine that has none."""
