"""Compiles a config's programs for a GPU or a TPU, on a machine that has none."""
