"""Proves a one-layer adder right on every pair of one width. docs/certify.md has the argument."""
