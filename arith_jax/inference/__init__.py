"""Runs a model on problems: generation, sampling, scoring, and reading or editing activations."""
