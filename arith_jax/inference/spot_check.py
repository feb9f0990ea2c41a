"""Checks a few outputs of a fast decoding program against the plain forward pass.

Compilers have bugs, and most accelerators have never run our programs. The check reads an output
back through `attend` and each mixer's `step`, with no cache, and asks whether the model would have
chosen each of its tokens.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.envs.base import Environment
from arith_jax.errors import InputError
from arith_jax.inference.batching import Batcher, Weights
from arith_jax.inference.sampling import Draws
from arith_jax.inference.trace import chosen_by_the_model
from arith_jax.models.attention import attend
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.runtime import backend, devices, hosts
from arith_jax.types import NO_TOKEN, Params

CHECKED_ROWS = 4
_CHECKED_TOKENS = 4_096
"""The most tokens of one output that are checked, counted from its beginning."""
_LONGEST_AT_ONCE = 1_024
"""The most tokens of a text that is checked in a batch, with plain `attend`. Longer texts are
checked one at a time with `Matmul`, which computes the same products for a chunk of queries at a
time."""
_NEAR_TIE, _NEAR_TIE_WHEN_ROUNDED = 2e-3, 0.1
"""The thresholds for a near tie. Two logits nearly tie if they differ by at most the threshold
times (1 + the range of the logits). `_NEAR_TIE_WHEN_ROUNDED` applies where the operands of matrix
products are rounded below float32."""


def is_wanted() -> bool:
    """Tells whether decoding programs need a spot check.

    They do on an accelerator, or if this release of XLA lacks one of the compiler options that the
    package sets. They never do when the fast paths are off.
    """
    in_doubt = not backend.wants().devices_are_cores or bool(devices.dropped_options)
    return in_doubt and not backend.runs_plainly()


def spaced_rows(count: int) -> np.ndarray:
    """Returns `CHECKED_ROWS` evenly spaced row indices, from 0 to `count - 1`."""
    return np.linspace(0, count - 1, CHECKED_ROWS).astype(int)


def disagreement(what: str) -> InputError:
    """Returns the error that stops a command whose fast program is wrong."""
    return InputError(
        f"A fast program disagrees with the plain forward pass on this {backend.platform()}: "
        f"{what}. Nothing that it scored has been stored. Set {backend.PLAIN}=1 in the environment "
        "to take the plain path, and please report this with your version of JAX."
    )


@dataclasses.dataclass(frozen=True)
class SpotCheck:
    """Compares generated tokens with what one model's plain forward pass prefers."""

    model: Decoder
    environment: Environment
    precision: str

    def verify(
        self, batcher: Batcher, weights: Weights, rows: tuple[Any, ...], tokens_NxT: np.ndarray
    ) -> np.ndarray:
        """Checks that the plain forward pass would choose each generated token.

        Raises `InputError` if it prefers another token, unless the two nearly tie. `rows` is the
        `DecodingJob.rows` from which the tokens were generated. Returns for each row whether one of
        its tokens was a near tie.
        """
        prompts, budgets, questions, *draws = rows
        targets = np.maximum(tokens_NxT[:, : min(budgets.max(), _CHECKED_TOKENS)], NO_TOKEN)
        # Padding goes to the far left, since it may follow a few-shot prompt's shared examples.
        order = np.argsort(prompts != NO_TOKEN, axis=1, kind="stable")
        packed = np.take_along_axis(prompts, order, axis=1)
        is_long = packed.shape[1] + targets.shape[1] > _LONGEST_AT_ONCE
        model = self.model.clone(kernel=Matmul() if is_long else attend)
        program, batch = functools.partial(self._leads, model), 1 if is_long else CHECKED_ROWS
        arrays = packed, targets, prompts if questions is None else questions, *draws
        with hosts.alone():
            lead_NxT = batcher.map(("plain", is_long), program, batch, weights, *arrays)
        exact = self.precision == "highest" and self.model.shape.dtype == "float32"
        tie = _NEAR_TIE if exact else _NEAR_TIE_WHEN_ROUNDED
        if (wrong := int((lead_NxT < -tie).any(axis=1).sum())) > 0:
            raise disagreement(f"{wrong} of {len(targets)} checked outputs have another token")
        return (lead_NxT <= tie).any(axis=1)

    def _leads(
        self,
        model: Decoder,
        params: Params,
        prompts_PxB: jax.Array,
        targets_TxB: jax.Array,
        questions_PxB: jax.Array,
        draws: Draws | None = None,
    ) -> jax.Array:
        """Returns by how much each written token's logit exceeds the largest other logit (TxB).

        The lead is divided by (1 + the range of the logits), and is negative if another token is
        preferred. With `draws`, it includes the sampling noise. Tokens that the model did not
        choose get infinity.
        """
        with backend.plainly(), jax.default_matmul_precision("highest"):
            logits: Any = model.apply({"params": params}, *model.inputs(prompts_PxB, targets_TxB))
        scale_TxB = 1 + jnp.ptp(logits, axis=0)
        if draws is not None:
            logits = jax.vmap(draws.perturb, (1, 0), 1)(logits, jnp.arange(len(targets_TxB)))
        is_written = jnp.arange(len(logits))[:, None, None] == targets_TxB
        written, rival = (
            logits.max(0, where=x, initial=-jnp.inf) for x in (is_written, ~is_written)
        )
        lead_TxB = (written - rival) / scale_TxB
        chosen_TxB = chosen_by_the_model(self.environment, questions_PxB, targets_TxB)
        return jnp.where(chosen_TxB, lead_TxB, jnp.inf)
