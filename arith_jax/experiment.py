"""The task, format and model that a config names."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax import config as config_lib
from arith_jax import devices
from arith_jax.data.encoding import require_within_limit
from arith_jax.data.rules import Rule
from arith_jax.data.space import Space
from arith_jax.data.splits import Splits, draw_splits
from arith_jax.decode import Params
from arith_jax.errors import InputError
from arith_jax.formats import FORMATS
from arith_jax.formats.base import Format
from arith_jax.formats.markers import Marked
from arith_jax.lookup import find_piece
from arith_jax.models import ARCHITECTURES
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels import Lanes, Matmul
from arith_jax.positions import POSITIONS
from arith_jax.positions.base import PositionScheme
from arith_jax.shapes import ModelShape
from arith_jax.tasks import TASKS
from arith_jax.tasks.arithmetic import Arithmetic
from arith_jax.tasks.base import Problem, Task

_LONGEST_TRAINED_IN_LANES = 48


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: ConfigDict
    task: Task
    format: Format
    shape: ModelShape
    scheme: type[PositionScheme]

    @classmethod
    def from_config(cls, config: ConfigDict) -> Self:
        """Checks the config. It starts no backend, so a mistake shows at once."""
        config_lib.check(config)
        task = find_piece("task", config.task, TASKS, Task)()
        text_format = find_piece("format", config.format.name, FORMATS, Format)(task, config.format)
        if config.format.markers != "none":
            text_format = Marked(text_format)
        shape = ModelShape(
            vocabulary=len(text_format.vocabulary),
            max_distance=config.model.max_distance,
            dtype=config.model.dtype,
            window=config.model.window,
            **config_lib.dimensions(config.model),
        )
        name = config.model.position
        scheme = find_piece("position scheme", name, POSITIONS, PositionScheme)
        if reason := scheme(shape, text_format.layout, parent=None).refusal():
            raise InputError(
                f"The position scheme {name} does not fit {config.task} in the "
                f"{config.format.name} format with this model: {reason}."
            )
        return cls(config, task, text_format, shape, scheme)

    @functools.cached_property
    def splits(self) -> Splits:
        return draw_splits(self.task, self.config.data, self.config.seed)

    @functools.cached_property
    def space(self) -> Space:
        return Space.checked(self.task, self.config.data)

    def rule(self) -> Rule:
        """What Xu et al. predict for a model that was trained on this data."""
        if not isinstance(self.task, Arithmetic):
            raise InputError(
                f"There is a rule only for tasks on two numbers, not {self.config.task}."
            )
        return self.space.rule(self.task)

    def read_problem(self, text: str) -> Problem:
        """As the task reads it, but the error names any other task to which the text belongs."""
        try:
            problem = self.task.read_problem(text)
        except InputError as error:
            for name, other in TASKS.items():
                if other().reads(text):
                    raise InputError(
                        f"{error} It reads as a problem of {name}, but the task here is "
                        f"{self.config.task}."
                    ) from error
            raise
        require_within_limit(problem)
        return problem

    def model(self, training_tokens: int = 0) -> Decoder:
        """With the kernel that is fastest for decoding, or for training on this many tokens."""
        short = training_tokens <= _LONGEST_TRAINED_IN_LANES
        kernel = Lanes() if devices.on_cpu() and short else Matmul()
        architecture = ARCHITECTURES[self.config.model.architecture]
        return architecture(self.shape, self.scheme, self.format.layout, kernel)

    def initial_params(self, key: jax.Array) -> Params:
        tokens = jnp.zeros((1, 1), jnp.int32)
        return self.model().init(key, tokens, tokens, 1)["params"]

    def abstract_params(self) -> Params:
        """The weights' structure and shapes."""
        return jax.eval_shape(lambda: self.initial_params(jax.random.key(0)))
