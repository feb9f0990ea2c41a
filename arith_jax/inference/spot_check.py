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
"""A longer text is checked alone, with the same products for a chunk of queries at a time."""
_NEAR_TIE, _NEAR_TIE_WHEN_ROUNDED = 2e-3, 0.1
"""Two logits nearly tie if they differ by less than this, times one more than the logits' range.
The second holds where operands are rounded below float32."""


def is_wanted() -> bool:
    """Tells whether programs need a check: on an accelerator, or if XLA dropped an option."""
    in_doubt = not backend.wants().devices_are_cores or bool(devices.dropped_options)
    return in_doubt and not backend.runs_plainly()


def spaced_rows(count: int) -> np.ndarray:
    """Returns the indices of the rows to check, from the first to the last."""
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
        """Raises `InputError` if a token is not the plain pass's choice, beyond a near tie.

        `rows` are a `DecodingJob`'s. Returns for each row whether it has met a near tie.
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
        """Returns by how much each token's logit leads its best rival's, or else falls short."""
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
