"""Answers pairs on an accelerator, in a few large programs that never wait for the host.

Siblings are pairs whose b differs only in its last digits. Their common prefix is read once, and
its keys and values are broadcast to all of them.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.evals.lattice.decoders.base import OnDevice
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.window import Window
from arith_jax.inference.answerer import Model
from arith_jax.inference.policy import ModelPolicy
from arith_jax.models.decoder import Shared
from arith_jax.runtime import memory, tuning
from arith_jax.types import Params


class Broadcasting(OnDevice):
    """Decodes a tile on an accelerator, and reads the common prefix of sibling pairs only once.

    A tile takes a few dispatches. Each answers `prefixes` sets of `siblings` pairs.
    """

    def __init__(self, model: Model, columns: int) -> None:
        """Chooses `siblings` and `prefixes` for a window that has `columns` values of b."""
        super().__init__(model)
        policy, base = self.predictor.policy, self.format.task.base
        assert isinstance(policy, ModelPolicy)
        self._policy, decoder, budget = policy, policy.model, self.generator.budget
        prompt = self.format.slots(self.format.operand_digits)[0]

        widest = min(columns, tuning.MAX_SIBLINGS) if decoder.causal_prompt else 1
        digits = sum(base ** (n + 1) <= widest for n in range(self.format.operand_digits))
        self.siblings = base**digits
        self._shared_tokens = min((prompt.index((1, n)) for n in range(digits)), default=0)
        self.shares_prefixes = self._shared_tokens > 0
        bytes_each = decoder.cache_bytes(len(prompt), budget) + decoder.score_bytes(
            len(prompt), budget
        )
        self.prefixes = memory.prefix_count(self.siblings, bytes_each)

        # No answer ends early. In stages of one token, the cache is neither empty nor updated.
        unrolls = budget * decoder.shape.depth <= tuning.MAX_UNROLLED_BLOCKS
        stage = 1 if unrolls else -(-budget // tuning.MAX_STAGES)
        self.generator = self.generator._replace(
            stage=budget if decoder.ring else stage, check_every=budget
        )

    def answer_tile(self, tile: Window, device: jax.Device) -> tuple[Int64, int]:
        overhang = tile.b.start % self.siblings  # A row starts with a whole set of siblings.
        sets = -(-(overhang + len(tile.b)) // self.siblings)
        corner = Int64.of(tile.a.start), Int64.of(tile.b.start - overhang)
        run, weights = self.predictor.batcher.run, self.predictor.weights.on(device)

        def decode(shares: bool) -> list[tuple[Int64, jax.Array]]:
            name = "tile", self.siblings, self.prefixes, shares
            program = functools.partial(self.tile_program, shares)
            return [
                run(name, program, device, weights, *corner, np.int32(sets), np.int32(first))
                for first in range(0, len(tile.a) * sets, self.prefixes)
            ]

        parts, exact = zip(*decode(self.shares_prefixes), strict=True)
        if not all(jax.device_get(exact)):
            self.shares_prefixes = False
            parts, _ = zip(*decode(False), strict=True)
        answers = run("joined", _joined, device, np.int32(overhang), parts)
        return answers, sets * self.siblings

    def answer_sample(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        batch, rows = self.prefixes * self.siblings, (Int64.of(a_N), Int64.of(b_N))
        batcher, weights = self.predictor.batcher, self.predictor.weights
        return batcher.map("sample", self.sample_program, batch, weights, *rows).to_numpy()

    def tile_program(
        self, shares: bool, params: Params, a: Int64, b: Int64, sets: jax.Array, first: jax.Array
    ) -> tuple[Int64, jax.Array]:
        """Answers `prefixes` consecutive sets of siblings in a tile, starting at set `first`.

        `a` and `b` are the first pair of set 0, and each row of the tile has `sets` sets. `shares`
        says whether siblings share the keys and values of their common prefix.

        Returns the answers, and whether they are valid. They are invalid if prefixes were shared
        although the position scheme gave siblings different ids within the prefix. A scheme that
        reads the whole prompt may do that.
        """
        row_G, set_G = jnp.divmod(first + jnp.arange(self.prefixes), sets)
        columns_SxG = set_G * self.siblings + jnp.arange(self.siblings)[:, None]
        prompts_PxB = self.prompts(a + jnp.tile(row_G, self.siblings), b + columns_SxG.ravel())
        tokens = self._shared_tokens * shares
        generator = self.generator._replace(
            shared=Shared(tokens, self.prefixes) if shares else None
        )
        answers = self.numbers(generator.generate(params, prompts_PxB))
        ids_LxSxG = self._policy.locate(prompts_PxB)[1][:tokens].reshape(tokens, *columns_SxG.shape)
        in_order = answers.map(lambda x: x.reshape(columns_SxG.shape).T.ravel())
        return in_order, (ids_LxSxG == ids_LxSxG[:, :1]).all()

    def sample_program(self, params: Params, a_B: Int64, b_B: Int64) -> Int64:
        """Answers a batch of unrelated pairs, without sharing any prefix."""
        return self.numbers(self.generator.generate(params, self.prompts(a_B, b_B)))


def _joined(overhang: jax.Array, parts: tuple[Int64, ...]) -> Int64:
    """Concatenates the dispatches' answers, so that the tile's corner comes first."""
    return jax.tree.map(lambda *x: jnp.roll(jnp.concatenate(x), -overhang), *parts)
