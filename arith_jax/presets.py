"""What a config file imports in order to start from a preset."""

from arith_jax.config.presets import load_config

__all__ = ["load_config"]
