"""Finds the rule that a model follows, from its answers alone."""
