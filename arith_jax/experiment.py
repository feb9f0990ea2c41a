"""The task, format and model that a config names."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax import config as config_lib
from arith_jax import devices
from arith_jax.decode import Params
from arith_jax.errors import look_up
from arith_jax.formats import FORMATS
from arith_jax.formats.base import Format
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels import Lanes, Matmul
from arith_jax.positions import POSITIONS
from arith_jax.positions.base import PositionScheme
from arith_jax.shapes import ModelShape
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import Task

_LONGEST_FOR_LANES = 32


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
        task = look_up("task", config.task, TASKS)()
        format_class = look_up("format", config.format.name, FORMATS)
        text_format = format_class.from_config(task, config.format)
        shape = ModelShape(
            vocabulary=len(text_format.vocabulary),
            context=text_format.context,
            dtype=config.model.dtype,
            **config_lib.dimensions(config.model),
        )
        scheme = look_up("position scheme", config.model.position, POSITIONS)
        return cls(config, task, text_format, shape, scheme)

    @functools.cached_property
    def model(self) -> Decoder:
        short_on_cpu = devices.on_cpu() and self.shape.context <= _LONGEST_FOR_LANES
        return Decoder(self.shape, self.scheme, Lanes() if short_on_cpu else Matmul())

    def initial_params(self, key: jax.Array) -> Params:
        tokens = jnp.zeros((1, 1), jnp.int32)
        return self.model.init(key, tokens, tokens, 1)["params"]

    def abstract_params(self) -> Params:
        """The weights' structure and shapes."""
        return jax.eval_shape(lambda: self.initial_params(jax.random.key(0)))
