"""The equivalence effect in a few minutes: trains, then scores a sample of the lattice."""

from ml_collections import ConfigDict

from arith_jax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.lattice_sample = 200_000
    return config
