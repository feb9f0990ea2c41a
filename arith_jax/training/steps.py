"""Training on the devices: many steps to a dispatch, with no host work between them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.data.encoding import Examples
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import position_ids
from arith_jax.nn.layers import Dropout
from arith_jax.pretrained.weights import load_weights
from arith_jax.runtime import devices, profiling
from arith_jax.runtime.keys import key_of
from arith_jax.training.state import TrainState, Updater
from arith_jax.types import Params


def pretrained_params(experiment: Experiment) -> Params:
    """The weights that a pretrained model starts from."""
    assert experiment.checkpoint is not None
    return load_weights(experiment.checkpoint, experiment.abstract_params(), experiment.config.seed)


class Stepper:
    """Each step's batch and dropout are a function of the seed and the step's number alone.

    So neither the dispatch boundaries, nor a restart, nor the number of devices changes them.
    """

    def __init__(self, experiment: Experiment, examples: Examples) -> None:
        self._experiment = experiment
        self._config = experiment.config
        self._pretrained = experiment.source.pretrained
        self.updater = Updater(experiment)
        self._examples = devices.replicate(examples, self._pretrained)
        self._compiled: jax.stages.Compiled | None = None

    def initial_state(self, params: Params | None = None) -> TrainState:
        """From these weights, or from random ones."""
        state = devices.run_once(self._initialize, self._config.seed, params)
        return self.updater.unpack(jax.device_get(state))

    def place(self, state: TrainState) -> TrainState:
        """Packs the state, and copies it to every device."""
        # A pretrained model's step overwrites its input, which on a CPU could be these arrays.
        state = jax.tree.map(np.array, self.updater.pack(state))
        return devices.replicate(state, self._pretrained)

    def fetch(self, placed: TrainState) -> TrainState:
        return self.updater.unpack(devices.unreplicate(placed))

    def with_first_loss(self, state: TrainState) -> TrainState:
        """The same weights, with their loss on the first batch."""
        return state._replace(loss=self.fetch(self.advance(self.place(state), 0, 1)).loss)

    def advance(self, placed: TrainState, start: int, stop: int) -> TrainState:
        """Runs steps `start` to `stop - 1` in one dispatch. It may use up `placed`."""
        plan = devices.replicate(
            np.array([self._config.seed, start, stop], np.int32), self._pretrained
        )
        arguments = placed, self._examples, plan
        if self._compiled is None:
            self._compiled = devices.data_parallel(
                self._steps, *arguments, pretrained=self._pretrained
            )
        with profiling.traced("training"):
            return jax.block_until_ready(self._compiled(*arguments))

    def _initialize(self, seed: jax.Array, params: Params | None) -> TrainState:
        init_key, _ = jax.random.split(jax.random.key(seed))
        return self.updater.initial(params or self._experiment.initial_params(init_key))

    def _steps(self, placed: TrainState, examples: Examples, plan: jax.Array) -> TrainState:
        seed, start, stop = plan
        _, step_key = jax.random.split(key_of(seed))

        def step(index: jax.Array, placed: TrainState) -> TrainState:
            key = jax.random.fold_in(step_key, index)
            share = jax.value_and_grad(self._loss)(placed.params, examples, key)
            loss, gradient = devices.total(share)
            return self.updater.update(placed, gradient, loss, index)

        return jax.lax.fori_loop(start, stop, step, placed)

    def _loss(self, weights: Any, examples: Examples, key: jax.Array) -> jax.Array:
        """This device's share of the mean loss over the tokens of the global batch."""
        batch_size, params = self._config.batch_size, self.updater.packing.unpack(weights)
        examples = jax.tree.map(jnp.asarray, examples)
        draw_key, seed_key = jax.random.split(key)
        drawn = jax.random.randint(draw_key, (batch_size,), 0, len(examples.prompts_NxP))
        seeds_B = devices.own_share(jax.random.bits(seed_key, (batch_size,), jnp.uint32))
        in_batch_B = devices.own_share(jnp.ones(batch_size, bool))
        prompts, targets, mask = (array[devices.own_share(drawn)].T for array in examples)

        tokens_LxB = jnp.concatenate([prompts, targets[:-1]])
        model = self._experiment.model(len(tokens_LxB))
        positions_LxB = position_ids(model, tokens_LxB, len(prompts), seeds_B)
        dropout = Dropout(self._config.model.dropout, seeds_B)
        logits = model.apply({"params": params}, tokens_LxB, positions_LxB, len(targets), dropout)
        labels = jax.nn.one_hot(targets, model.shape.vocabulary, axis=0)
        losses_TxB = optax.softmax_cross_entropy(logits, labels, axis=0)
        return (
            jnp.where(mask & in_batch_B, losses_TxB, 0).sum() / examples.loss_mask_NxT[drawn].sum()
        )
