"""Training on the devices: many steps at a time, with no waiting between them."""

import functools
import types
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from arith_jax.data.encoding import Examples, widened
from arith_jax.experiment import Experiment
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import backend, devices, mesh, profiling
from arith_jax.runtime.keys import key_of
from arith_jax.training.feeds import Feed
from arith_jax.training.optimizer import schedule
from arith_jax.training.state import Optimizer, TrainState
from arith_jax.training.step import Batch, loss_and_gradient
from arith_jax.types import Params


class Health(NamedTuple):
    """All that the host needs to know after most dispatches."""

    loss: Any
    gradient_norm: Any
    """Of the last step, before clipping."""
    learning_rate: Any
    finite: Any
    """Whether the loss and every weight are."""


class _Inputs(NamedTuple):
    """What sets one run apart from the others of its group."""

    examples: Examples
    """Padded to as many as any run has."""
    example_count: Any
    buckets: Any
    """For each step of the block, the index of the feed's shape to which its batch is cut."""
    seed: Any
    dropout_threshold: Any
    """None if all runs have one rate."""
    options: dict[str, Any]
    """The optimizer's keys in which the runs differ."""


class Dispatcher:
    """Trains one run, or a group whose configs differ only in `groups.SCALAR_KEYS`.

    Each step's batch and dropout are a function of the seed and the step's number alone. So
    neither the dispatch boundaries, a restart, the number of devices nor the group changes them.
    """

    def __init__(
        self, optimizer: Optimizer, experiments: Sequence[Experiment], feeds: Sequence[Feed]
    ) -> None:
        self._optimizer, self._experiment, self._feeds = optimizer, experiments[0], feeds
        self._mesh = mesh.TrainingMesh(len(experiments), self._experiment.source.pretrained)
        self._configs = [experiment.config for experiment in experiments]
        self._rates = {config.model.dropout for config in self._configs}
        self._programs: dict[Any, Future[Callable[..., Any]]] = {}
        self._loaded = functools.lru_cache(1)(self._load)

    def place(self, states: Sequence[TrainState]) -> TrainState:
        """Packs each run's state, and copies it to its devices."""
        return self._mesh.place(list(map(self._optimizer.pack, states)))

    def fetch(self, placed: TrainState) -> list[TrainState]:
        return list(map(self._optimizer.unpack, self._mesh.fetch(placed)))

    def max_steps(self, start: int) -> int:
        """A dispatch ends with its block of examples."""
        return self._feeds[0].block_steps - start % self._feeds[0].block_steps

    def prepare(self, starts: Sequence[int], count: int) -> list[Future[Callable[..., Any]]]:
        """Returns the programs that make `count` steps in turn. They compile in the background.

        In a loop of unknown length, a GPU's host would wait on every step, as it would for the
        choice of a bucket. So an accelerator gets a program for each step, and for a lone run the
        host chooses the bucket.
        """
        size = self._feeds[0].block_steps
        inputs = self._loaded(tuple(start // size for start in starts))[0]
        if backend.on_cpu() or len(starts) > 1:
            return [self._compiled(inputs, None)] * (1 if backend.on_cpu() else count)
        buckets = inputs.buckets.take(starts[0] % size + np.arange(count), mode="wrap")
        return [self._compiled(inputs, bucket) for bucket in buckets.tolist()]

    def advance(
        self, placed: TrainState, starts: Sequence[int], count: int
    ) -> tuple[TrainState, list[Health]]:
        """Makes `count` steps, each run from its start. It may use up `placed`."""
        size, programs = self._feeds[0].block_steps, self.prepare(starts, count)
        inputs = self._loaded(tuple(start // size for start in starts))[1]
        step = self._mesh.place(np.array(starts, np.int32))
        compiled = [x.result() for x in programs]
        with profiling.traced("training"):
            for program in compiled:
                placed, step, health = program(np.int32(count), placed, inputs, step)
            for feed, start in zip(self._feeds, starts, strict=True):
                feed.block((start + count) // size)  # It is made while the devices work.
            return placed, self._mesh.fetch(health)

    def program(self, bucket: int | None, inputs: _Inputs | None = None) -> devices.Program:
        """Returns the program for batches of one of the feed's shapes, or with None for any."""
        like = inputs or self._inputs([0] * len(self._feeds))[0]
        steps = functools.partial(self._steps, bucket)
        return self._mesh.program(steps, self._optimizer.abstract, like, np.int32(0))

    def _compiled(self, inputs: _Inputs, bucket: int | None) -> Future[Callable[..., Any]]:
        # Fresh data may bring a longer text than any before.
        key = bucket, *(array.shape for array in inputs.examples)
        if key not in self._programs:
            self._programs[key] = self._mesh.start_compiling(self.program(bucket, inputs))
        return self._programs[key]

    def _load(self, blocks: Sequence[int]) -> tuple[_Inputs, _Inputs]:
        """Returns the first run's inputs on the host, and those of all runs on their devices."""
        inputs = self._inputs(blocks)
        return inputs[0], self._mesh.place(inputs)

    def _inputs(self, blocks: Sequence[int]) -> list[_Inputs]:
        configs = self._configs
        varied = [
            key for key in configs[0].optimizer if len({x.optimizer[key] for x in configs}) > 1
        ]
        examples = [feed.block(index) for feed, index in zip(self._feeds, blocks, strict=True)]
        count, prompt, target = np.max([(*x[0].shape, x[1].shape[1]) for x in examples], axis=0)

        def padded(x: np.ndarray) -> np.ndarray:
            return np.pad(x, ((0, count - len(x)), (0, 0)))

        return [
            _Inputs(
                jax.tree.map(padded, widened(own, prompt, target)),
                np.int32(len(own.prompts_NxP)),
                feed.buckets(index),
                np.int32(config.seed),
                Dropout.threshold_of(config.model.dropout) if len(self._rates) > 1 else None,
                {key: np.float32(config.optimizer[key]) for key in varied},
            )
            for config, own, feed, index in zip(configs, examples, self._feeds, blocks, strict=True)
        ]

    def _steps(
        self,
        bucket: int | None,
        count: jax.Array,
        state: TrainState,
        inputs: _Inputs,
        start: jax.Array,
    ) -> tuple[TrainState, jax.Array, Health]:
        """Makes `count` steps on a CPU, and one on an accelerator. Also gives the step reached."""
        _, step_key = jax.random.split(key_of(inputs.seed))
        options = types.SimpleNamespace(**self._configs[0].optimizer.to_dict() | inputs.options)

        def step(done: jax.Array, carry: tuple[TrainState, Any]) -> tuple[TrainState, Any]:
            index, state = start + done, carry[0]
            draw_key, seed_key = jax.random.split(jax.random.fold_in(step_key, index))
            rows_B = self._feeds[0].rows(draw_key, index, inputs.example_count)
            seeds_B = jax.random.bits(seed_key, rows_B.shape, jnp.uint32)
            chosen = inputs.buckets[index % len(inputs.buckets)] if bucket is None else bucket
            own = self._gradient(state.params, inputs, rows_B, seeds_B, chosen)
            loss, gradient = mesh.total(own)
            state = self._optimizer.update(state, gradient, loss, index, options)
            return state, optax.tree.norm(gradient)

        made = count if backend.on_cpu() else 1
        state, norm = jax.lax.fori_loop(0, made, step, (state, jnp.float32(0)))
        finite = [jnp.isfinite(x).all() for x in jax.tree.leaves((state.params, state.loss))]
        rate = jnp.float32(schedule(options, self._configs[0].steps)(start + made - 1))
        return state, start + made, Health(state.loss, norm, rate, jnp.stack(finite).all())

    def _gradient(
        self, weights: Any, inputs: _Inputs, rows_B: jax.Array, seeds_B: jax.Array, bucket: Any
    ) -> tuple[jax.Array, Any]:
        """Returns this device's share of the loss and gradient, on the batch cut to its bucket."""
        packing, (prompts_NxP, targets_NxT, mask_NxT) = self._optimizer.packing, inputs.examples
        shapes = [*self._feeds[0].shapes[:-1], (prompts_NxP.shape[1], targets_NxT.shape[1])]
        own_B, own_seeds_B, in_batch_B = map(mesh.own_share, (rows_B, seeds_B, rows_B >= 0))
        shares_BxT = (mask_NxT[own_B] & in_batch_B[:, None]) / mask_NxT[rows_B].sum()
        prompts_BxP, targets_BxT = (jnp.asarray(x)[own_B] for x in (prompts_NxP, targets_NxT))
        dropout = Dropout(max(self._rates), None, inputs.dropout_threshold)

        def at_shape(prompt: int, target: int, params: Params) -> tuple[jax.Array, Params]:
            texts = prompts_BxP[:, -prompt:], targets_BxT[:, :target], shares_BxT[:, :target]
            batch = Batch(*texts, own_seeds_B)
            return loss_and_gradient(self._experiment, params, batch, dropout)

        branches = [functools.partial(at_shape, *shape) for shape in shapes]
        if isinstance(bucket, int):
            branches = [branches[bucket]]
        loss, gradient = jax.lax.switch(bucket, branches, packing.unpack(weights))
        return loss, packing.pack(gradient)
