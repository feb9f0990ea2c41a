"""Answers pairs of operands on the device, where their prompts are written and their outputs read.

Each place in the batch answers a sequence of pairs, one in each round. The pairs are arranged so
that a prompt shares most of its tokens with the one before, and those tokens are read only once.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.numbers import answer_pairs, fixed_width
from arith_jax.evals.lattice.window import Window
from arith_jax.evals.subject import Subject
from arith_jax.inference.decode import Generator
from arith_jax.inference.prefix_reuse import generate_rounds
from arith_jax.runtime import batch_sizes, hosts, tuning
from arith_jax.types import Params

RUN = 10
"""Consecutive values of b, whose prompts differ in the last digit alone."""


@dataclasses.dataclass(frozen=True)
class PairDecoder:
    """Only prompts of one length can share a cache. Other formats take the ordinary loop."""

    subject: Subject

    def answer_tile(self, tile: Window, device: jax.Device) -> tuple[Int64, int]:
        """The answers, row after row, and the distance from one row's start to the next's.

        Rows are cut into runs of ten, and each place in the batch takes consecutive runs. So the
        whole batch changes its tens digit in one round, and keeps its prefix in the other nine.
        """
        rows, columns = tile.shape
        if fixed_width(self.subject) is None:
            with hosts.alone():
                return Int64.of(answer_pairs(self.subject, *tile.operands())), columns
        run, predictor = min(RUN, columns), self.subject.predictor
        stride = math.ceil(columns / run) * run
        rounds = math.ceil(rows * stride / (batch_sizes.decoding().batch * run)) * run
        corner = Int64.of(tile.a.start), Int64.of(tile.b.start)
        arguments = predictor.weights.on(device), *corner, np.int32(stride), np.int32(rounds)
        return predictor.batcher.run("tile", self.tile_program, device, *arguments), stride

    def answer_sample(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        """For pairs in which an a comes up several times. Those go to one place in the batch."""
        if fixed_width(self.subject) is None:
            return answer_pairs(self.subject, a_N, b_N)
        pairs_NxR = _sequences(a_N, b_N)
        used_NxR, predictor = pairs_NxR >= 0, self.subject.predictor
        # A short sequence repeats its first pair, so that it goes on sharing a prefix.
        filled_NxR = np.where(used_NxR, pairs_NxR, pairs_NxR[:, :1])
        rows = Int64.of(a_N[filled_NxR]), Int64.of(b_N[filled_NxR]), used_NxR
        batch = batch_sizes.decoding().batch
        found = predictor.batcher.map(
            "pairs", self._sample_program, batch, predictor.weights, *rows
        )
        answers_N = np.empty_like(a_N)
        answers_N[pairs_NxR[used_NxR]] = found.to_numpy()[used_NxR]
        return answers_N

    def tile_program(
        self, params: Params, a: Int64, b: Int64, stride: jax.Array, rounds: jax.Array
    ) -> Int64:
        """From the tile's corner on. Places past its edge are decoded too, and never read."""
        sizes = batch_sizes.decoding()
        pairs_RxB = jnp.arange(sizes.batch) * rounds + jnp.arange(sizes.most_rounds)[:, None]
        answers = self._answer(params, a + pairs_RxB // stride, b + pairs_RxB % stride, rounds)
        place, turn = jnp.divmod(jnp.arange(pairs_RxB.size), rounds)
        return answers.map(lambda x_RxB: x_RxB[turn, place])

    def _sample_program(
        self, params: Params, a_RxB: Int64, b_RxB: Int64, used_RxB: jax.Array
    ) -> Int64:
        return self._answer(params, a_RxB, b_RxB, used_RxB.any(axis=1).sum())

    def _answer(self, params: Params, a_RxB: Int64, b_RxB: Int64, rounds: jax.Array) -> Int64:
        text_format, predictor = fixed_width(self.subject), self.subject.predictor
        assert text_format is not None
        prompts_RxPxB = jnp.stack(text_format.render_numbers(a_RxB, b_RxB, Int64.divide), axis=1)
        generator = Generator(predictor.policy, text_format.environment, text_format.answer_digits)
        outputs_TxRxB = generate_rounds(generator, params, prompts_RxPxB, rounds).swapaxes(0, 1)
        numbers, is_number = text_format.parse_numbers(outputs_TxRxB, Int64.of(jnp.int32(0)))
        return numbers.where(is_number, text_format.task.no_number)


def _sequences(a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
    """Rows of indices of pairs that have the same a, padded with -1.

    The longest rows come first, so that the rows of one batch end at about the same round.
    """
    order = np.lexsort((b_N, a_N))
    _, starts, counts = np.unique(a_N[order], return_index=True, return_counts=True)
    turns = (np.arange(len(order)) - np.repeat(starts, counts)) % tuning.ROUNDS_OF_A_SAMPLE
    rows = np.cumsum(turns == 0) - 1
    pairs_NxR = np.full((rows[-1] + 1, tuning.ROUNDS_OF_A_SAMPLE), -1)
    pairs_NxR[rows, turns] = order
    return pairs_NxR[np.argsort(-np.bincount(rows), kind="stable")]
