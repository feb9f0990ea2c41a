"""Bounds every number in the model coarsely, for any input at all, from the sizes of its weights.

The bounds show that nothing overflows, and that a masked key weighs nothing although the mask's
score is finite. A trained model has many powers of ten to spare in both checks.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from arith_jax.certify.layers import norm_after_sum
from arith_jax.certify.rounding import LARGEST
from arith_jax.inference.answerer import Model
from arith_jax.models.attention import MASKED
from arith_jax.types import Params

_LARGEST_SCORE = -MASKED / 10
"""This leaves room for what a scheme without weights, such as ALiBi, adds to a score."""
_SMALLEST_EPSILON = 1e-20


class Magnitudes(NamedTuple):
    """Holds upper bounds on the absolute values in one model."""

    score: float
    """A bound on the size of any attention score, before any mask."""
    number: float
    """A bound on the size of any weight, activation or logit."""
    epsilon: float
    """The value of `model.norm_epsilon`, which each norm adds to its mean square."""

    def doubt_about_the_mask(self) -> str | None:
        """Returns why a hidden key might outweigh the visible ones, or None if it cannot."""
        if self.score < _LARGEST_SCORE:
            return None
        return (
            f"Its attention scores are bounded only by {self.score:.1e}, so a key that is masked "
            f"to {MASKED:.0e} might outweigh the visible ones."
        )

    def doubt_about_the_range(self) -> str | None:
        """Returns why float32 might overflow or a norm lose its input, or None if neither can."""
        if not self.number < LARGEST:
            return (
                f"Its activations are bounded only by {self.number:.1e}, so float32 may overflow."
            )
        if not _SMALLEST_EPSILON <= self.epsilon < LARGEST:
            return f"Rounding is not bounded for a model.norm_epsilon of {self.epsilon:g}."
        return None


@np.errstate(over="ignore", invalid="ignore")
def magnitudes_of(model: Model) -> Magnitudes:
    """Follows a bound on the size of any one feature through the blocks, in float64."""
    shape, style = model.experiment.shape, model.experiment.shape.style
    params = jax.tree.map(lambda x: np.abs(np.asarray(x, float)), model.params)
    scores, met = [], [x.max() for x in jax.tree.leaves(params)]

    def linear(layer: Params, size: float) -> float:
        met.extend([size, (layer["kernel"].sum(axis=1) * size + layer.get("bias", 0)).max()])
        return float(met[-1])

    def normed(norm: Params | None, size: float) -> float:
        if norm is None:
            return size
        met.append(size)
        return float((math.sqrt(len(norm["scale"])) * norm["scale"] + norm.get("bias", 0)).max())

    # A learned scheme adds a weight, a product of two, or a small MLP's output.
    learned = max((x.sum() for x in jax.tree.leaves(params.get("positions", {}))), default=0)
    embedded = math.sqrt(shape.width) * max(map(np.max, params["tokens"].values())) + learned + 1
    stream, placed = embedded, style.norm_position
    for depth in range(shape.depth):
        block = params[f"block_{depth % shape.layers}"]
        stream += embedded * style.input_injection
        attention = block["attention"]
        read = stream if placed == "after" else normed(block.get("attention_norm"), stream)
        query, key = (
            normed(attention.get(f"{x}_norm"), linear(attention[x], read)) + np.square(1 + learned)
            for x in ("query", "key")
        )
        scores.append(2 * shape.head_width * query * key)
        stream += linear(attention["output"], linear(attention["value"], read))
        stream = normed(norm_after_sum(block, "attention", placed), stream)
        read = stream if placed == "after" else normed(block.get("mlp_norm"), stream)
        hidden = linear(block["mlp_up"], read)  # No activation makes a number larger.
        hidden *= linear(block["mlp_gate"], read) if "mlp_gate" in block else 1
        stream += linear(block["mlp_down"], hidden)
        stream = normed(norm_after_sum(block, "mlp", placed), stream)
    head = {"kernel": params["tokens"]["rows"]} if style.tied_head else params["head"]
    linear(head, normed(params.get("final_norm"), stream))
    return Magnitudes(float(np.max(scores)), float(np.max(met)), style.norm_epsilon)
