"""Measurements of a model. Every accuracy is an exact match of freely generated output."""
