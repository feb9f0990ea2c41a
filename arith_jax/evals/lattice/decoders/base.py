"""The plain way to answer pairs of operands, and what the faster ways have in common."""

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.numbers import answer_pairs, fixed_width
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.answerer import Model
from arith_jax.inference.decode import Generator
from arith_jax.runtime import hosts


class PairDecoder:
    """Answers each pair independently, as `ask` does. It works with any model and format."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def answer_tile(self, tile: Window, device: jax.Device) -> tuple[Int64, int]:
        """Returns a tile's answers as a flat array, and the stride of its rows.

        The answer for the tile's i-th a and j-th b is at the index `i * stride + j`.
        """
        with hosts.alone():
            return Int64.of(answer_pairs(self.model, *tile.operands())), len(tile.b)

    def answer_sample(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        """Returns the answer to each pair."""
        return answer_pairs(self.model, a_N, b_N)


class OnDevice(PairDecoder):
    """The base of the fast decoders, which build prompts and parse outputs on the device.

    It needs a model in the `padded` format.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        text_format = fixed_width(model)
        assert text_format is not None
        self.format, self.predictor = text_format, model.predictor
        self.generator = Generator(
            self.predictor.policy, text_format.environment, text_format.answer_digits
        )

    def prompts(self, a: Int64, b: Int64) -> jax.Array:
        """Returns the pairs' prompts, with the tokens on a new first axis."""
        return jnp.stack(self.format.render_numbers(a, b, Int64.divide))

    def numbers(self, outputs: jax.Array) -> Int64:
        """Parses outputs, whose first axis is their tokens, into numbers.

        An output that is not a number gives the task's `no_number`.
        """
        numbers, is_number = self.format.parse_numbers(outputs, Int64.of(jnp.int32(0)))
        return numbers.where(is_number, self.format.task.no_number)
