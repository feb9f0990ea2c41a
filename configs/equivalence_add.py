"""Xu et al.'s recipe for 3-digit addition. Takes variant=v1|v2|v3|v4|no_two_digits|longer_b.

The defaults are the settings in the authors' code. The paper gives no number of steps: this one
is ours, and was fixed before any run.
"""

from ml_collections import ConfigDict

from arith_jax import default_config
from arith_jax.variants import varied


def get_config(variant: str = "none") -> ConfigDict:
    config = default_config()
    config.steps = 10_000
    return varied(config, variant)
