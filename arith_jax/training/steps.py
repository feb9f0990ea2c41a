"""Training on the devices: many steps to a dispatch, with no host work between them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.data.encoding import Examples
from arith_jax.experiment import Experiment
from arith_jax.nn.layers import Dropout
from arith_jax.pretrained.weights import load_weights
from arith_jax.runtime import devices, profiling
from arith_jax.runtime.keys import key_of
from arith_jax.training.optimizer import make_optimizer
from arith_jax.training.packing import Apart, Packing
from arith_jax.types import Params

Placed = tuple[Any, ...]
"""A `TrainState` on the devices, with its trees packed."""


class TrainState(NamedTuple):
    """As a checkpoint holds it. Adam's state goes by name, since optax may change its nesting."""

    params: Params
    mu: Params
    nu: Params
    steps: Any
    loss: Any
    """On the last step's batch, before its update."""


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
        self._packing = (Apart if self._pretrained else Packing)(experiment.abstract_params())
        self._examples = devices.replicate(examples, self._pretrained)
        self._compiled: jax.stages.Compiled | None = None

    def initial_state(self, pretrained: Params | None = None) -> TrainState:
        params = pretrained or jax.device_get(devices.run_once(self._initialize, self._config.seed))
        return self.blank_state()._replace(params=params)

    def blank_state(self) -> TrainState:
        zeros = self._packing.zeros()
        return TrainState(zeros, zeros, zeros, np.zeros((), np.int32), np.zeros((), np.float32))

    def place(self, state: TrainState) -> Placed:
        """Packs the state, and copies it to every device."""
        return devices.replicate(
            (*map(self._packing.pack, state[:3]), *state[3:]), self._pretrained
        )

    def fetch(self, placed: Placed) -> TrainState:
        params, mu, nu, steps, loss = devices.unreplicate(placed)
        unpack = self._packing.unpack
        return TrainState(unpack(params), unpack(mu), unpack(nu), steps, loss)

    def with_first_loss(self, state: TrainState) -> TrainState:
        """The same weights, with their loss on the first batch."""
        return state._replace(loss=self.fetch(self.advance(self.place(state), 0, 1)).loss)

    def advance(self, placed: Placed, start: int, stop: int) -> Placed:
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

    def _initialize(self, seed: jax.Array) -> Params:
        init_key, _ = jax.random.split(jax.random.key(seed))
        return self._experiment.initial_params(init_key)

    def _steps(self, placed: Placed, examples: Examples, plan: jax.Array) -> Placed:
        seed, start, stop = plan
        _, step_key = jax.random.split(key_of(seed))

        def step(index: jax.Array, placed: Placed) -> Placed:
            weights, mu, nu, count, _ = placed
            key = jax.random.fold_in(step_key, index)
            loss, gradient = devices.total(jax.value_and_grad(self._loss)(weights, examples, key))
            optimizer = make_optimizer(self._config.optimizer, self._config.steps, self._packing)
            state = optax.tree.set(optimizer.init(weights), mu=mu, nu=nu, count=count)
            update, state = optimizer.update(gradient, state, weights)
            adam = optax.tree.get(state, "ScaleByAdamState")
            return optax.apply_updates(weights, update), adam.mu, adam.nu, adam.count, loss

        return jax.lax.fori_loop(start, stop, step, placed)

    def _loss(self, weights: Any, examples: Examples, key: jax.Array) -> jax.Array:
        """This device's share of the mean loss over the tokens of the global batch."""
        batch_size, params = self._config.batch_size, self._packing.unpack(weights)
        examples = jax.tree.map(jnp.asarray, examples)
        draw_key, seed_key = jax.random.split(key)
        drawn = jax.random.randint(draw_key, (batch_size,), 0, len(examples.prompts_NxP))
        seeds_B = devices.own_share(jax.random.bits(seed_key, (batch_size,), jnp.uint32))
        real_B = devices.own_share(jnp.ones(batch_size, bool))
        prompts, targets, mask = (array[devices.own_share(drawn)].T for array in examples)

        tokens_LxB = jnp.concatenate([prompts, targets[:-1]])
        model = self._experiment.model(len(tokens_LxB))
        locator = model.locator()

        def locate(prompt_P: jax.Array, tokens_L: jax.Array, seed: jax.Array) -> jax.Array:
            return locator.locate(locator.begin(prompt_P, key_of(seed)), tokens_L)[1]

        positions_LxB = jax.vmap(locate, in_axes=-1, out_axes=-1)(prompts, tokens_LxB, seeds_B)
        dropout = Dropout(self._config.model.dropout, seeds_B)
        logits = model.apply({"params": params}, tokens_LxB, positions_LxB, len(targets), dropout)
        labels = jax.nn.one_hot(targets, model.shape.vocabulary, axis=0)
        losses_TxB = optax.softmax_cross_entropy(logits, labels, axis=0)
        return jnp.where(mask & real_B, losses_TxB, 0).sum() / examples.loss_mask_NxT[drawn].sum()
