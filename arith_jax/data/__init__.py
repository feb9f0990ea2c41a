"""Problems in bulk: drawing the splits, and encoding them as arrays."""
