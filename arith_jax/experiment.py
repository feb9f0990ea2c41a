"""The task, format and model that a config names."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax import config as config_lib
from arith_jax import devices, files, paths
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


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: ConfigDict
    task: Task
    format: Format
    shape: ModelShape
    scheme: type[PositionScheme]
    given: tuple[Splits, dict[str, Any] | None] | None = None
    """Splits that were read and not drawn, with what reading their files found."""

    @classmethod
    def from_config(cls, config: ConfigDict, problems: paths.Path | None = None) -> Self:
        """Checks the config. It starts no backend, so a mistake shows at once.

        `problems` is where a run keeps its splits, if they came from files.
        """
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
        given = None
        if problems and problems.exists():
            stored = files.read_json(problems)
            parts = (list(map(task.read_problem, stored[name])) for name in Splits._fields)
            given = Splits(*parts), stored["report"]
        return cls(config, task, text_format, shape, scheme, given)

    @functools.cached_property
    def splits(self) -> Splits:
        if self.given:
            return self.given[0]
        if self.config.data.train_file or self.config.data.test_file:
            raise InputError("This run was trained on files, and has lost its problems.json.")
        return draw_splits(self.task, self.config.data, self.config.seed)

    @property
    def data_report(self) -> dict[str, Any] | None:
        return self.given[1] if self.given else None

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
        layout = self.format.layout
        in_lanes = devices.attends_in_lanes(training_tokens, lambda: layout.extents.tokens[-1])
        kernel = Lanes() if in_lanes else Matmul()
        architecture = ARCHITECTURES[self.config.model.architecture]
        return architecture(self.shape, self.scheme, layout, kernel)

    def initial_params(self, key: jax.Array) -> Params:
        tokens = jnp.zeros((1, 1), jnp.int32)
        return self.model().init(key, tokens, tokens, 1)["params"]

    def abstract_params(self) -> Params:
        """The weights' structure and shapes."""
        return jax.eval_shape(lambda: self.initial_params(jax.random.key(0)))
