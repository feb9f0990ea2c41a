"""Config keys, presets, and the pieces that they name."""
