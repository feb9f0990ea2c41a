"""One training step on the devices: it draws a batch, takes the gradient and updates the weights.

A step's batch and dropout are a function of the seed and the step's number alone. So neither a
restart, the number of devices nor the other runs of a group change them.
"""

import dataclasses
import functools
import types
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.data.encoding import Examples
from arith_jax.experiment import Experiment
from arith_jax.nn.arranged import arranged_gradients
from arith_jax.nn.layers import Dropout
from arith_jax.positions.base import TABLES
from arith_jax.runtime import backend, mesh, tuning
from arith_jax.runtime.keys import key_of
from arith_jax.training.feeds import Feed
from arith_jax.training.optimizer import schedule
from arith_jax.training.state import Optimizer, TrainState
from arith_jax.types import Params


class Inputs(NamedTuple):
    """Holds the compiled step's inputs that may differ between the runs of a group."""

    examples: Examples
    """The examples of the feed's current block, padded to the largest count in the group."""
    example_count: Any
    buckets: Any
    """For each step of the block, the index of the feed's shape to which its batch is cut."""
    seed: Any
    dropout_threshold: Any
    """The run's dropout rate as a threshold for `Dropout`, or None if the group has one rate."""
    options: dict[str, Any]
    """A built-in optimizer's numeric settings, such as its learning rate.

    Since they are arguments, one compiled program serves all their values.
    """


class Counters(NamedTuple):
    """Holds the step's number and the running sum of losses, which every step advances.

    The losses are added on the device, so their sum does not depend on how the steps are divided
    into dispatches.
    """

    step: Any
    loss_sum: Any


class Health(NamedTuple):
    """Holds the few scalars that the host reads after each dispatch.

    The host fetches the full state only to measure or save it.
    """

    loss: Any
    gradient_norm: Any
    """The norm of the gradient at the dispatch's last step, before clipping."""
    learning_rate: Any
    finite: Any
    """Whether the loss and every weight are finite."""
    loss_sum: Any


class DeviceBatch(NamedTuple):
    """Holds one device's examples for one training step."""

    prompts_BxP: jax.Array
    targets_BxT: jax.Array
    shares_BxT: jax.Array
    """Each target token's weight in the loss. It is 0 for tokens that the model does not write."""
    seeds_B: jax.Array
    """Each example's seed, for its dropout masks and for positions that are drawn at random."""


@dataclasses.dataclass(frozen=True)
class Step:
    """Makes training steps for one run. `Dispatcher` maps them over a group and its devices."""

    experiment: Experiment
    optimizer: Optimizer
    feed: Feed
    dropout_rate: float
    bucket: int | None
    """The index of the feed's shape to which every batch is cut.

    If it is None, each step looks its shape up in `Inputs.buckets`.
    """

    def __call__(
        self, state: TrainState, inputs: Inputs, index: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """Makes step number `index`, and returns the new state and the gradient's norm."""
        params = self.optimizer.packing.unpack(state.params)
        batch = self._draw(inputs, index)
        loss, gradient = self._at_bucket(params, batch, inputs, index)
        loss, gradient = mesh.total((loss, self.optimizer.packing.pack(gradient)))
        state = self.optimizer.update(state, gradient, loss, index, self._hyperparameters(inputs))
        return state, optax.tree.norm(gradient)

    def repeated(
        self, count: jax.Array, state: TrainState, inputs: Inputs, start: Counters
    ) -> tuple[TrainState, Counters, Health]:
        """Makes `count` steps on a CPU, or a single step on an accelerator.

        Returns the new state, the advanced counters and the run's `Health`.
        """
        made = count if backend.wants().loops_on_device else 1

        def one_more(n: jax.Array, last: tuple[TrainState, jax.Array, jax.Array]) -> Any:
            state, norm = self(last[0], inputs, start.step + n)
            return state, norm, last[2] + state.loss

        first = state, jnp.float32(0), start.loss_sum
        state, norm, loss_sum = jax.lax.fori_loop(0, made, one_more, first)
        finite = [jnp.isfinite(x).all() for x in jax.tree.leaves((state.params, state.loss))]
        rates = schedule(self._hyperparameters(inputs), self.experiment.config.steps)
        rate = jnp.float32(rates(start.step + made - 1))
        health = Health(state.loss, norm, rate, jnp.stack(finite).all(), loss_sum)
        return state, Counters(start.step + made, loss_sum), health

    def _draw(self, inputs: Inputs, index: jax.Array) -> DeviceBatch:
        """Returns this device's share of the step's batch."""
        _, step_key = jax.random.split(key_of(inputs.seed))
        draw_key, seed_key = jax.random.split(jax.random.fold_in(step_key, index))
        rows_B = self.feed.rows(draw_key, index, inputs.example_count)
        seeds_B = jax.random.bits(seed_key, rows_B.shape, jnp.uint32)
        own_B, own_seeds_B, in_batch_B = map(mesh.own_share, (rows_B, seeds_B, rows_B >= 0))
        prompts_NxP, targets_NxT, mask_NxT = map(jnp.asarray, inputs.examples)
        shares_BxT = (mask_NxT[own_B] & in_batch_B[:, None]) / mask_NxT[rows_B].sum()
        return DeviceBatch(prompts_NxP[own_B], targets_NxT[own_B], shares_BxT, own_seeds_B)

    def _at_bucket(
        self, params: Params, batch: DeviceBatch, inputs: Inputs, index: jax.Array
    ) -> tuple[jax.Array, Params]:
        """Cuts the batch's padding down to its bucket's shape, and returns `loss_and_gradient`."""
        prompts_BxP, targets_BxT, shares_BxT, seeds_B = batch
        dropout = Dropout(self.dropout_rate, None, inputs.dropout_threshold)

        def at_shape(prompt: int, target: int, params: Params) -> tuple[jax.Array, Params]:
            texts = prompts_BxP[:, -prompt:], targets_BxT[:, :target], shares_BxT[:, :target]
            return loss_and_gradient(self.experiment, params, DeviceBatch(*texts, seeds_B), dropout)

        shapes = [*self.feed.shapes[:-1], (prompts_BxP.shape[1], targets_BxT.shape[1])]
        branches = [functools.partial(at_shape, *shape) for shape in shapes]
        if self.bucket is not None:
            return branches[self.bucket](params)
        return jax.lax.switch(inputs.buckets[index % len(inputs.buckets)], branches, params)

    def _hyperparameters(self, inputs: Inputs) -> Any:
        return types.SimpleNamespace(**self.experiment.config.optimizer.to_dict() | inputs.options)


def loss_and_gradient(
    experiment: Experiment, params: Params, batch: DeviceBatch, dropout: Dropout
) -> tuple[jax.Array, Params]:
    """Returns the weighted sum of the target tokens' losses, and its gradient."""
    (examples, prompt), target = batch.prompts_BxP.shape, batch.targets_BxT.shape[1]
    tokens = experiment.format.layout.text_length(prompt, target)
    model = experiment.model(tokens)

    @arranged_gradients()
    def forward(variables: Any, part: DeviceBatch, **more: Any) -> Any:
        prompts_PxB, targets_TxB, _, seeds_B = (x.T for x in part)
        text = model.inputs(prompts_PxB, targets_TxB, seeds_B)
        return model.apply(variables, *text, dropout.replace(seeds_B=seeds_B), **more)

    @jax.value_and_grad
    @arranged_gradients()
    def of_microbatch(variables: Any, part: DeviceBatch) -> jax.Array:
        shares_TxB = part.shares_BxT.T
        losses_TxB = experiment.loss(forward(variables, part), part.targets_BxT.T, shares_TxB > 0)
        return jnp.where(shares_TxB > 0, shares_TxB * losses_TxB, 0).sum()

    def of_batch(variables: Any) -> tuple[jax.Array, Any]:
        count = microbatch_count(experiment, examples, tokens)
        if count == 1:
            return of_microbatch(variables, batch)

        def add(total: Any, part: DeviceBatch) -> tuple[Any, None]:
            return optax.tree.add(total, of_microbatch(variables, part)), None

        # The last microbatch is filled up with the first examples again, which have no weight.
        rows = np.arange(examples + -examples % count).reshape(count, -1)
        parts = DeviceBatch(*(x[rows % examples] for x in batch))
        parts = parts._replace(shares_BxT=parts.shares_BxT * (rows < examples)[..., None])
        return jax.lax.scan(add, (jnp.float32(0), optax.tree.zeros_like(variables)), parts)[0]

    if not model.scheme.has_tables or backend.runs_plainly():
        loss, gradient = of_batch({"params": params})
        return loss, gradient["params"]

    # The scheme's tables are computed once for the step. XLA drops the rest of this forward pass.
    def tables_of(params: Params) -> Any:
        return forward({"params": params}, batch, mutable=TABLES)[1]

    tables, pull_back = jax.vjp(tables_of, params)
    loss, gradient = of_batch({"params": params, **tables})
    of_weights = gradient.pop("params")
    return loss, optax.tree.add(of_weights, *pull_back(gradient))


def microbatch_count(experiment: Experiment, examples: int, tokens: int) -> int:
    """Returns the number of microbatches into which a device cuts its share of a batch.

    On a CPU, each microbatch is sized to stay in the cache. On an accelerator the batch stays
    whole. A pretrained model's batch stays whole too, since a running sum of its gradients would
    take gigabytes.
    """
    if experiment.source.pretrained or not backend.wants().works_in_cache:
        return 1
    # Each microbatch reads all the weights, so a wider model needs more tokens to pay for that.
    fitting = max(tuning.MICROBATCH_TOKENS, 3 * experiment.shape.width) // tokens
    in_lanes = tokens <= tuning.LONGEST_TRAINED_IN_LANES
    size = max(1 << fitting.bit_length() >> 1, tuning.MIN_MICROBATCH_IN_LANES if in_lanes else 1)
    if any(call.scans for call in experiment.model().census):
        size = max(size, tuning.MIN_MICROBATCH_OF_A_SCAN)
    return -(-examples // size)
