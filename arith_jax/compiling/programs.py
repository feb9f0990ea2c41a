"""The programs that a config would run, built from shapes alone."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from arith_jax.evals.lattice.decoders.broadcasting import Broadcasting
from arith_jax.evals.lattice.int64 import Int64
from arith_jax.evals.lattice.numbers import fixed_width
from arith_jax.evals.lattice.window import WHOLE
from arith_jax.experiment import Experiment
from arith_jax.inference.answerer import Model
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend
from arith_jax.runtime.devices import Program
from arith_jax.training.dispatch import Dispatcher
from arith_jax.training.feeds import feed_of
from arith_jax.training.state import Optimizer

_PAIRS = 100_000


class Work(NamedTuple):
    """A program, and how much work one run of it does."""

    name: str
    program: Program
    unit: str
    """The work for which costs are given."""
    units: float = 1
    open_trips: float = 1
    """The trips of each loop whose length is decided at run time, if no rollout ends early."""


def programs_of(experiment: Experiment, group: int) -> Iterator[Work]:
    """Yields training on all devices, alone and in a group, and decoding on one."""
    splits, config = experiment.data.splits, experiment.config
    if not config.few_shot:
        feed, optimizer = feed_of(experiment), Optimizer(experiment)
        for name, runs in {"training": 1, "grouped_training": group}.items():
            if name == "training" or runs > 1:
                dispatcher = Dispatcher(optimizer, [experiment] * runs, [feed] * runs)
                program = dispatcher.program(len(feed.shapes) - 1 if runs == 1 else None)
                yield Work(name, program, f"a step of {runs} run{'s' * (runs > 1)}")

    params = experiment.abstract_params()
    predictor = Predictor.of(experiment, params)
    job = predictor.job(splits.ood or splits.test)
    columns = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((*x.shape[1:], job.batch), x.dtype), job.rows
    )
    program = _on_one_device(job.generator.roll_out, params, *columns)
    budget, (stage, check_every) = job.generator.budget, job.generator.pace
    trips = budget / check_every / -(-budget // stage)
    yield Work("decoding", program, f"a token of {job.batch:,} problems", budget, trips)

    model = Model(experiment, predictor)
    if fixed_width(model) and experiment.task.has_lattice:
        decoder, corner, count = Broadcasting(model, len(WHOLE)), Int64.of(0), np.int32(0)
        tile_program = functools.partial(decoder.tile_program, decoder.shares_prefixes)
        program = _on_one_device(tile_program, params, corner, corner, count, count)
        pairs = decoder.prefixes * decoder.siblings
        yield Work("lattice", program, f"{_PAIRS:,} pairs", pairs / _PAIRS)


def _on_one_device(function: Callable[..., Any], *arguments: Any) -> Program:
    sharding = jax.sharding.SingleDeviceSharding(backend.local_devices()[0])
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments
    )
    return Program(jax.jit(functools.partial(function)), shapes)
