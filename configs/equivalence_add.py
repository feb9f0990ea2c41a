"""Xu et al.'s recipe for 3-digit addition.

The defaults are the settings in the authors' code. The paper gives no number of steps: this one
is ours, and was fixed before any run.
"""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.steps = 10_000
    return config
