"""Compiles the training step, and runs it on the devices.

A dispatch is a series of steps that the host starts without waiting between them.
"""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np

from arith_jax.data.encoding import widened
from arith_jax.experiment import Experiment
from arith_jax.nn.layers import Dropout
from arith_jax.runtime import backend, devices, mesh, profiling
from arith_jax.training.feeds import Feed
from arith_jax.training.groups import optimizer_arguments
from arith_jax.training.state import Optimizer, TrainState
from arith_jax.training.step import Counters, Health, Inputs, Step


class Dispatcher:
    """Runs `Step` for one run, or for a group whose configs differ only in `groups.SCALAR_KEYS`."""

    def __init__(
        self,
        optimizer: Optimizer,
        experiments: Sequence[Experiment],
        feeds: Sequence[Feed],
        programs: dict[Any, Any] | None = None,
    ) -> None:
        """Lays the runs out over the devices. Each run has one experiment and one feed.

        `programs` is a cache of compiled programs, to which the dispatcher adds its own. It may
        hold programs that were compiled for earlier runs of the same `group_key`.
        """
        self._optimizer, self._experiment, self._feeds = optimizer, experiments[0], feeds
        self._mesh = mesh.TrainingMesh(len(experiments), self._experiment.source.pretrained)
        self._configs = [experiment.config for experiment in experiments]
        self._rates = {config.model.dropout for config in self._configs}
        self._programs: dict[Any, Future[Callable[..., Any]]] = {} if programs is None else programs
        self._loaded = functools.lru_cache(1)(self._load)

    def place(self, states: Sequence[TrainState]) -> TrainState:
        """Packs each run's state, and copies it to its devices."""
        return self._mesh.place(list(map(self._optimizer.pack, states)))

    def fetch(self, placed: TrainState) -> list[TrainState]:
        """Copies each run's state to the host, and unpacks it."""
        return list(map(self._optimizer.unpack, self._mesh.fetch(placed)))

    def max_steps(self, start: int) -> int:
        """Returns the most steps that a dispatch from step `start` may make.

        A dispatch cannot go past the end of the feed's current block of examples.
        """
        return self._feeds[0].block_steps - start % self._feeds[0].block_steps

    def prepare(self, starts: Sequence[int], count: int) -> list[Future[Callable[..., Any]]]:
        """Starts compiling the programs for the next `count` steps, and returns their futures.

        `starts` has each run's current step. The programs must be called in order.

        A CPU gets one program that loops over all the steps. An accelerator gets one call for each
        step, because a GPU's host would wait on every trip of a loop of unknown length. It would
        also wait if the device chose the bucket (the shape to which a batch is cut), so for a run
        that trains alone the host chooses the bucket.
        """
        size = self._feeds[0].block_steps
        inputs = self._loaded(tuple(start // size for start in starts))[0]
        if backend.wants().loops_on_device:
            return [self._compiled(inputs, None)]
        if len(starts) > 1:
            return [self._compiled(inputs, None)] * count
        buckets = inputs.buckets.take(starts[0] % size + np.arange(count), mode="wrap")
        return [self._compiled(inputs, bucket) for bucket in buckets.tolist()]

    def advance(
        self, placed: TrainState, starts: Sequence[int], count: int, loss_sums: Sequence[float] = ()
    ) -> tuple[TrainState, list[Health]]:
        """Makes `count` steps, and returns the new state on the devices and each run's `Health`.

        `starts` has each run's current step. `loss_sums` has each run's sum of losses so far, which
        is 0 by default. For a pretrained model, `placed` is donated to the program, so the caller
        must not use it again.
        """
        size, programs = self._feeds[0].block_steps, self.prepare(starts, count)
        inputs = self._loaded(tuple(start // size for start in starts))[1]
        sums = np.array(loss_sums or [0] * len(starts), np.float32)
        counters = self._mesh.place(map(Counters, np.array(starts, np.int32), sums))
        compiled = [x.result() for x in programs]
        with profiling.traced("training"):
            for program in compiled:
                placed, counters, health = program(np.int32(count), placed, inputs, counters)
            for feed, start in zip(self._feeds, starts, strict=True):
                feed.block((start + count) // size)  # It is made while the devices work.
            return placed, self._mesh.fetch(health)

    def program(self, bucket: int | None, inputs: Inputs | None = None) -> devices.Program:
        """Returns the uncompiled training program for batches of the shape `feed.shapes[bucket]`.

        If `bucket` is None, the program chooses each batch's shape on the device. `inputs` supplies
        only the shapes and types of the program's arguments.
        """
        like = inputs or self._inputs([0] * len(self._feeds))[0]
        step = Step(self._experiment, self._optimizer, self._feeds[0], max(self._rates), bucket)
        counters = Counters(np.int32(0), np.float32(0))
        return self._mesh.program(step.repeated, self._optimizer.abstract, like, counters)

    def _compiled(self, inputs: Inputs, bucket: int | None) -> Future[Callable[..., Any]]:
        # Fresh data may bring a longer text than any before.
        shapes = (np.shape(x) for x in jax.tree.leaves(inputs))
        key = bucket, len(self._configs), *sorted(self._rates), *shapes
        if key not in self._programs:
            self._programs[key] = self._mesh.start_compiling(self.program(bucket, inputs))
        return self._programs[key]

    def _load(self, blocks: Sequence[int]) -> tuple[Inputs, Inputs]:
        """Returns the first run's inputs on the host, and those of all runs on their devices."""
        inputs = self._inputs(blocks)
        return inputs[0], self._mesh.place(inputs)

    def _inputs(self, blocks: Sequence[int]) -> list[Inputs]:
        configs = self._configs
        arguments = optimizer_arguments(configs[0])
        examples = [feed.block(index) for feed, index in zip(self._feeds, blocks, strict=True)]
        count, prompt, target = np.max([(*x[0].shape, x[1].shape[1]) for x in examples], axis=0)

        def padded(x: np.ndarray) -> np.ndarray:
            return np.pad(x, ((0, count - len(x)), (0, 0)))

        return [
            Inputs(
                jax.tree.map(padded, widened(own, prompt, target)),
                np.int32(len(own.prompts_NxP)),
                feed.buckets(index),
                np.int32(config.seed),
                Dropout.threshold_of(config.model.dropout) if len(self._rates) > 1 else None,
                {key: np.float32(config.optimizer[key]) for key in arguments},
            )
            for config, own, feed, index in zip(configs, examples, self._feeds, blocks, strict=True)
        ]
