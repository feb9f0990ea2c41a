"""Training on the devices: many steps to a dispatch, with no host work between them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from arith_jax import devices
from arith_jax.data.encoding import Examples
from arith_jax.decode import Params
from arith_jax.experiment import Experiment
from arith_jax.layers import Dropout
from arith_jax.optimizer import make_optimizer


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    loss: Any
    """On the last step's batch, before its update."""


class Stepper:
    """Each step's batch and dropout are a function of the seed and the step's number alone.

    So neither the dispatch boundaries, nor a restart, nor the number of devices changes them.
    """

    def __init__(self, experiment: Experiment, examples: Examples) -> None:
        self._experiment = experiment
        self._config = config = experiment.config
        self._optimizer = make_optimizer(config.optimizer, config.steps)
        self._examples = devices.replicate(examples)
        self._compiled: jax.stages.Compiled | None = None

    def initial_state(self) -> TrainState:
        return jax.device_get(jax.jit(self._initialize)(self._config.seed))

    def abstract_state(self) -> TrainState:
        return jax.eval_shape(self._initialize, self._config.seed)

    def with_first_loss(self, state: TrainState) -> TrainState:
        """The same weights, with their loss on the first batch."""
        return state._replace(
            loss=devices.unreplicate(self.advance(devices.replicate(state), 0, 1)).loss
        )

    def advance(self, replicated: TrainState, start: int, stop: int) -> TrainState:
        """Runs steps `start` to `stop - 1` in one dispatch."""
        plan = devices.replicate(np.array([self._config.seed, start, stop], np.int32))
        arguments = replicated, self._examples, plan
        if self._compiled is None:
            self._compiled = devices.data_parallel(self._steps, *arguments)
        return self._compiled(*arguments)

    def _initialize(self, seed: jax.Array) -> TrainState:
        init_key, _ = jax.random.split(jax.random.key(seed))
        params = self._experiment.initial_params(init_key)
        return TrainState(params, self._optimizer.init(params), jnp.float32(0))

    def _steps(self, state: TrainState, examples: Examples, plan: jax.Array) -> TrainState:
        seed, start, stop = plan
        _, step_key = jax.random.split(jax.random.key(seed))

        def step(index: jax.Array, state: TrainState) -> TrainState:
            key = jax.random.fold_in(step_key, index)
            share = jax.value_and_grad(self._loss)(state.params, examples, key)
            flat, unflatten = ravel_pytree(share)  # One sum across devices, not one for each array.
            loss, gradients = unflatten(devices.total(flat))
            updates, optimizer = self._optimizer.update(gradients, state.optimizer, state.params)
            return TrainState(optax.apply_updates(state.params, updates), optimizer, loss)

        return jax.lax.fori_loop(start, stop, step, state)

    def _loss(self, params: Params, examples: Examples, key: jax.Array) -> jax.Array:
        """This device's share of the mean loss over the tokens of the global batch."""
        model, batch_size = self._experiment.model, self._config.batch_size
        examples = jax.tree.map(jnp.asarray, examples)
        draw_key, seed_key = jax.random.split(key)
        drawn = jax.random.randint(draw_key, (batch_size,), 0, len(examples.prompts_NxP))
        seeds_B = devices.own_share(jax.random.bits(seed_key, (batch_size,), jnp.uint32))
        real_B = devices.own_share(jnp.ones(batch_size, bool))
        prompts, targets, mask = (array[devices.own_share(drawn)].T for array in examples)

        tokens_LxB = jnp.concatenate([prompts, targets[:-1]])
        locator = model.locator()

        def locate(prompt_P: jax.Array, tokens_L: jax.Array, seed: jax.Array) -> jax.Array:
            return locator.locate(locator.begin(prompt_P, jax.random.key(seed)), tokens_L)[1]

        positions_LxB = jax.vmap(locate, in_axes=-1, out_axes=-1)(prompts, tokens_LxB, seeds_B)
        dropout = Dropout(self._config.model.dropout, seeds_B)
        logits = model.apply({"params": params}, tokens_LxB, positions_LxB, len(targets), dropout)
        labels = jax.nn.one_hot(targets, model.shape.vocabulary, axis=0)
        losses_TxB = optax.softmax_cross_entropy(logits, labels, axis=0)
        return jnp.where(mask & real_B, losses_TxB, 0).sum() / examples.loss_mask_NxT[drawn].sum()
