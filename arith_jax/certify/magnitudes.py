"""Checks that a masked key weighs nothing. The mask sets its score to a finite number, -1e30."""

import math

import jax
import numpy as np

from arith_jax.inference.answerer import Model
from arith_jax.models.attention import MASKED
from arith_jax.types import Params

_LARGEST_SCORE = -MASKED / 10
_LARGEST_OFFSET = 1e10
"""An upper bound on what a scheme without weights, such as ALiBi, adds to a visible score."""


def doubt_about_the_mask(model: Model) -> str | None:
    """Returns why a hidden key might outweigh the visible ones, or None if it cannot.

    The bound on the scores is very coarse. A trained model has many powers of ten to spare.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        largest = _largest_score(model)
    if largest < _LARGEST_SCORE:
        return None
    return (
        f"Its attention scores are bounded only by {largest:.1e}, so a key that is masked to "
        f"{MASKED:.0e} might outweigh the visible ones."
    )


def _largest_score(model: Model) -> float:
    """Follows a bound on the size of any one feature through the blocks, in float64."""
    shape = model.experiment.shape
    params = jax.tree.map(lambda x: np.abs(np.asarray(x, float)), model.params)
    # A learned scheme adds a weight, a product of two, or a small MLP's output.
    learned = max((x.sum() for x in jax.tree.leaves(params.get("positions", {}))), default=0)
    embedded = math.sqrt(shape.width) * max(map(np.max, params["tokens"].values())) + learned + 1
    stream, largest, placed = embedded, 0.0, shape.style.norm_position
    for depth in range(shape.depth):
        block = params[f"block_{depth % shape.layers}"]
        stream += embedded * shape.style.input_injection
        attention = block["attention"]
        read = stream if placed == "after" else _normed(block.get("attention_norm"), stream)
        query, key = (
            _normed(attention.get(f"{x}_norm"), _linear(attention[x], read)) + (1 + learned) ** 2
            for x in ("query", "key")
        )
        largest = np.maximum(largest, 2 * shape.head_width * query * key + _LARGEST_OFFSET)
        stream += _linear(attention["output"], _linear(attention["value"], read))
        stream = _after_sum(block, "attention", placed, stream)
        read = stream if placed == "after" else _normed(block.get("mlp_norm"), stream)
        hidden = _linear(block["mlp_up"], read)  # No activation makes a number larger.
        hidden *= _linear(block["mlp_gate"], read) if "mlp_gate" in block else 1
        stream = _after_sum(block, "mlp", placed, stream + _linear(block["mlp_down"], hidden))
    return float(largest)


def _linear(layer: Params, size: float) -> float:
    return float((layer["kernel"].sum(axis=1) * size + layer.get("bias", 0)).max())


def _normed(norm: Params | None, size: float) -> float:
    if norm is None:
        return size
    return float((math.sqrt(len(norm["scale"])) * norm["scale"] + norm.get("bias", 0)).max())


def _after_sum(block: Params, branch: str, placed: str, size: float) -> float:
    names = {"after": f"{branch}_norm", "both": f"{branch}_post_norm"}
    return _normed(block.get(names.get(placed, "")), size)
