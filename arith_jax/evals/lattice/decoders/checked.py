"""Spot-checks the fast decoders' answers, to catch a program that was compiled wrongly.

The check runs once for each shape of input, on an accelerator or if XLA dropped a compiler option.
"""

import jax
import numpy as np

from arith_jax.evals.lattice.decoders.base import OnDevice, PairDecoder
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.window import Window
from arith_jax.inference import spot_check
from arith_jax.runtime import hosts


class Checked(PairDecoder):
    """Wraps a fast decoder, and checks a few of its answers against ordinary decoding."""

    def __init__(self, fast: OnDevice) -> None:
        super().__init__(fast.model)
        self.fast = fast

    def answer_tile(self, tile: Window, device: jax.Device) -> tuple[Int64, int]:
        answers, stride = self.fast.answer_tile(tile, device)

        def check() -> None:
            rows, columns = map(spot_check.spaced_rows, tile.shape)
            found = answers.to_numpy()[rows * stride + columns]
            self._compare(tile.a.start + rows, tile.b.start + columns, found)

        if spot_check.is_wanted():
            self.fast.predictor.batcher.check_once(("tile", tile.shape), check)
        return answers, stride

    def answer_sample(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        answers_N = self.fast.answer_sample(a_N, b_N)
        if spot_check.is_wanted():
            rows = spot_check.spaced_rows(len(a_N))
            self.fast.predictor.batcher.check_once(
                ("sample", len(a_N)), lambda: self._compare(a_N[rows], b_N[rows], answers_N[rows])
            )
        return answers_N

    def _compare(self, a_N: np.ndarray, b_N: np.ndarray, answers_N: np.ndarray) -> None:
        """Decodes the pairs again without shared prefixes, and raises if `answers_N` differs.

        The new tokens are verified by a plain forward pass, and a difference at a near tie of two
        logits is allowed. The pairs must be decoded again, since the tokens of an output that is
        not a number cannot be recovered from `answers_N`.
        """
        padded, predictor = self.fast.format, self.fast.predictor
        prompts = np.stack(padded.render_numbers(a_N, b_N), axis=1, dtype=np.int32)
        with hosts.alone():
            tokens = predictor.outputs(prompts, padded.answer_digits)
        budgets = np.full(len(prompts), padded.answer_digits)
        near_tie_N = predictor.verify((prompts, budgets, None), tokens)
        numbers, is_number = padded.parse_numbers(tokens.T, np.int64(0))
        differs_N = (answers_N != np.where(is_number, numbers, padded.task.no_number)) & ~near_tie_N
        if differs_N.any():
            a, b = a_N[differs_N][0], b_N[differs_N][0]
            raise spot_check.disagreement(f"the lattice has another answer for {a} and {b}")
