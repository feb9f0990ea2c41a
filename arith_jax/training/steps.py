"""Training on the devices: many steps to a dispatch, with no host work between them."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.data.encoding import Examples
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import position_ids
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import devices, mesh, profiling
from arith_jax.runtime.keys import key_of
from arith_jax.training.state import TrainState, Updater


class Health(NamedTuple):
    """All that the host needs to know after most dispatches."""

    loss: Any
    finite: Any
    """Whether the loss and every weight are."""


class _Inputs(NamedTuple):
    """What sets one run apart from the others of its group."""

    examples: Examples
    """Padded to as many as any run has."""
    example_count: Any
    seed: Any
    dropout_threshold: Any
    """None if all runs have one rate."""
    options: dict[str, Any]
    """The optimizer's keys in which the runs differ."""


class Stepper:
    """Trains one run, or a group whose configs differ only in `groups.SCALAR_KEYS`.

    Each step's batch and dropout are a function of the seed and the step's number alone. So
    neither the dispatch boundaries, a restart, the number of devices nor the group changes them.
    """

    def __init__(
        self, updater: Updater, experiments: Sequence[Experiment], examples: Sequence[Examples]
    ) -> None:
        self._updater, self._experiment = updater, experiments[0]
        self._mesh = mesh.TrainingMesh(len(experiments), self._experiment.source.pretrained)
        configs = [experiment.config for experiment in experiments]
        rates = {config.model.dropout for config in configs}
        self._dropout, self._config = max(rates), configs[0]
        varied = [
            key
            for key, value in self._config.optimizer.items()
            if any(config.optimizer[key] != value for config in configs)
        ]
        most = max(len(x.prompts_NxP) for x in examples)
        self._inputs = [
            _Inputs(
                jax.tree.map(lambda x: np.pad(x, ((0, most - len(x)), (0, 0))), own),
                np.int32(len(own.prompts_NxP)),
                np.int32(config.seed),
                Dropout.threshold_of(config.model.dropout) if len(rates) > 1 else None,
                {key: np.float32(config.optimizer[key]) for key in varied},
            )
            for config, own in zip(configs, examples, strict=True)
        ]

    def place(self, states: Sequence[TrainState]) -> TrainState:
        """Packs each run's state, and copies it to its devices."""
        return self._mesh.place(list(map(self._updater.pack, states)))

    def fetch(self, placed: TrainState) -> list[TrainState]:
        return list(map(self._updater.unpack, self._mesh.fetch(placed)))

    def advance(
        self, placed: TrainState, starts: Sequence[int], count: int
    ) -> tuple[TrainState, list[Health]]:
        """Makes `count` steps in one dispatch, each run from its start. It may use up `placed`."""
        program, inputs = self._compiled, self._placed_inputs
        first = self._mesh.place(np.array(starts, np.int32))
        with profiling.traced("training"):
            placed, health = program(np.int32(count), placed, inputs, first)
            return placed, self._mesh.fetch(health)

    def program(self) -> devices.Program:
        return self._mesh.program(self._steps, self._updater.abstract, self._inputs[0], np.int32(0))

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        return self._mesh.compile(self.program())

    @functools.cached_property
    def _placed_inputs(self) -> _Inputs:
        return self._mesh.place(self._inputs)

    def _steps(
        self, count: jax.Array, state: TrainState, inputs: _Inputs, start: jax.Array
    ) -> tuple[TrainState, Health]:
        _, step_key = jax.random.split(key_of(inputs.seed))
        options = types.SimpleNamespace(**self._config.optimizer.to_dict() | inputs.options)

        def step(done: jax.Array, state: TrainState) -> TrainState:
            key = jax.random.fold_in(step_key, start + done)
            loss, gradient = mesh.total(jax.value_and_grad(self._loss)(state.params, inputs, key))
            return self._updater.update(state, gradient, loss, start + done, options)

        state = jax.lax.fori_loop(0, count, step, state)
        finite = [jnp.isfinite(x).all() for x in jax.tree.leaves((state.params, state.loss))]
        return state, Health(state.loss, jnp.stack(finite).all())

    def _loss(self, weights: Any, inputs: _Inputs, key: jax.Array) -> jax.Array:
        """This device's share of the mean loss over the tokens of the run's batch."""
        batch_size, params = self._config.batch_size, self._updater.packing.unpack(weights)
        examples, (draw_key, seed_key) = inputs.examples, jax.random.split(key)
        drawn = jax.random.randint(draw_key, (batch_size,), 0, inputs.example_count)
        seeds_B = mesh.own_share(jax.random.bits(seed_key, (batch_size,), jnp.uint32))
        in_batch_B = mesh.own_share(jnp.ones(batch_size, bool))
        prompts, targets, mask = (array[mesh.own_share(drawn)].T for array in examples)

        tokens_LxB = jnp.concatenate([prompts, targets[:-1]])
        model = self._experiment.model(len(tokens_LxB))
        positions_LxB = position_ids(model, tokens_LxB, len(prompts), seeds_B)
        dropout = Dropout(self._dropout, seeds_B, inputs.dropout_threshold)
        logits = model.apply({"params": params}, tokens_LxB, positions_LxB, len(targets), dropout)
        labels = jax.nn.one_hot(targets, model.shape.vocabulary, axis=0)
        losses_TxB = optax.softmax_cross_entropy(logits, labels, axis=0)
        scored = examples.loss_mask_NxT[drawn].sum()
        return jnp.where(mask & in_batch_B, losses_TxB, 0).sum() / scored
