"""The transformer: one attention, one block, and the architectures built from them."""
