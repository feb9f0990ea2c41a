"""Proves a model with a bounded view right at every length. docs/certify.md has the argument."""
