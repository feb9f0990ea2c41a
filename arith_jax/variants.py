"""Xu et al.'s variations on the data and its format, which the equivalence presets share."""

from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.schema import make_config
from arith_jax.errors import look_up

_ALL_PAIRS = {"data.train_size": 9_000, "data.test_size": 1_000}
VARIANTS: dict[str, dict[str, Any]] = {
    "none": {},
    "v1": {"data.zero_digits": "0", **_ALL_PAIRS},
    "v2": {"data.zero_digits": "1", **_ALL_PAIRS},
    "v3": {"format.reverse_answer": False},
    "v4": {"format.operand_digits": 7, "data.ood_digits": 7, "lattice_sample": 100_000},
    "no_two_digits": {"data.only_lengths": "1,3"},
    "longer_b": {"data.b_digits": 4, "data.ood_digits": 5},
}
_V3_SLOWDOWN = 4


def varied(config: ConfigDict, variant: str) -> ConfigDict:
    config = make_config(config, look_up("variant", variant, VARIANTS))
    if variant == "v3":
        config.steps *= _V3_SLOWDOWN
    return config
