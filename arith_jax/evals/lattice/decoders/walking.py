"""Answers pairs on a CPU, in batches small enough to stay in the CPU's cache.

Each place in the batch answers a sequence of pairs, one in each round of decoding. The pairs are
arranged so that a prompt shares most of its tokens with the one before, and the shared tokens are
read only once.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.evals.lattice.decoders.base import OnDevice
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.prefix_reuse import generate_rounds
from arith_jax.runtime import backend, tuning
from arith_jax.types import Params

RUN = 10
"""The length of a run of consecutive values of b, whose prompts differ in the last digit alone."""


class Walking(OnDevice):
    """Answers similar pairs in turn, and reuses the key-value cache from one pair to the next.

    For each new pair, the cache is rewound to the first token of the prompt that changed.
    """

    def answer_tile(self, tile: Window, device: jax.Device) -> tuple[Int64, int]:
        # Rows are cut into runs of ten, and each place in the batch takes consecutive runs. So the
        # whole batch changes its tens digit in one round, and keeps its prefix in the other nine.
        rows, columns = tile.shape
        run, predictor = min(RUN, columns), self.predictor
        stride = math.ceil(columns / run) * run
        rounds = math.ceil(rows * stride / (backend.wants().batch * run)) * run
        corner = Int64.of(tile.a.start), Int64.of(tile.b.start)
        arguments = predictor.weights.on(device), *corner, np.int32(stride), np.int32(rounds)
        return predictor.batcher.run("tile", self.tile_program, device, *arguments), stride

    def answer_sample(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        pairs_NxR = _sequences(a_N, b_N)
        used_NxR, predictor = pairs_NxR >= 0, self.predictor
        # A short sequence repeats its first pair, so that it goes on sharing a prefix.
        filled_NxR = np.where(used_NxR, pairs_NxR, pairs_NxR[:, :1])
        rows = Int64.of(a_N[filled_NxR]), Int64.of(b_N[filled_NxR]), used_NxR
        batch = backend.wants().batch
        found = predictor.batcher.map(
            "pairs", self._sample_program, batch, predictor.weights, *rows
        )
        answers_N = np.empty_like(a_N)
        answers_N[pairs_NxR[used_NxR]] = found.to_numpy()[used_NxR]
        return answers_N

    def tile_program(
        self, params: Params, a: Int64, b: Int64, stride: jax.Array, rounds: jax.Array
    ) -> Int64:
        """Answers the tile whose first pair is `(a, b)`, and returns its rows `stride` apart.

        Each place in the batch answers `rounds` consecutive pairs. Pairs past the tile's edge are
        decoded too, but the caller ignores their answers.
        """
        sizes = backend.wants()
        pairs_RxB = jnp.arange(sizes.batch) * rounds + jnp.arange(sizes.max_rounds)[:, None]
        answers = self._answer(params, a + pairs_RxB // stride, b + pairs_RxB % stride, rounds)
        place, turn = jnp.divmod(jnp.arange(pairs_RxB.size), rounds)
        return answers.map(lambda x_RxB: x_RxB[turn, place])

    def _sample_program(
        self, params: Params, a_RxB: Int64, b_RxB: Int64, used_RxB: jax.Array
    ) -> Int64:
        return self._answer(params, a_RxB, b_RxB, used_RxB.any(axis=1).sum())

    def _answer(self, params: Params, a_RxB: Int64, b_RxB: Int64, rounds: jax.Array) -> Int64:
        prompts_RxPxB = self.prompts(a_RxB, b_RxB).swapaxes(0, 1)
        outputs_RxTxB = generate_rounds(self.generator, params, prompts_RxPxB, rounds)
        return self.numbers(outputs_RxTxB.swapaxes(0, 1))


def _sequences(a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
    """Groups the pairs into sequences that have the same a, and returns a row of indices for each.

    Rows are padded with -1. The longest rows come first, so that the rows of one batch end at about
    the same round.
    """
    order = np.lexsort((b_N, a_N))
    _, starts, counts = np.unique(a_N[order], return_index=True, return_counts=True)
    turns = (np.arange(len(order)) - np.repeat(starts, counts)) % tuning.ROUNDS_OF_A_SAMPLE
    rows = np.cumsum(turns == 0) - 1
    pairs_NxR = np.full((rows[-1] + 1, tuning.ROUNDS_OF_A_SAMPLE), -1)
    pairs_NxR[rows, turns] = order
    return pairs_NxR[np.argsort(-np.bincount(rows), kind="stable")]
