"""The task, format and model that a config names."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax.config import schema as config_lib
from arith_jax.config.lookup import find_piece
from arith_jax.config.model_source import ModelSource, source_of
from arith_jax.data.encoding import Codec, require_within_limit
from arith_jax.data.rules import Rule
from arith_jax.data.space import Space
from arith_jax.data.splits import Splits, draw_splits
from arith_jax.errors import InputError
from arith_jax.formats import FORMATS
from arith_jax.formats.base import Format
from arith_jax.formats.markers import Marked
from arith_jax.models import ARCHITECTURES
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels import Lanes, Matmul
from arith_jax.models.prefix_decoder import PrefixDecoder
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions import POSITIONS
from arith_jax.positions.base import PositionScheme
from arith_jax.pretrained.checkpoint import Checkpoint, find_checkpoint
from arith_jax.pretrained.subwords import Subwords
from arith_jax.pretrained.weights import load_weights
from arith_jax.runtime import backend, devices
from arith_jax.storage import files
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import Problem, Task
from arith_jax.types import Params


@dataclasses.dataclass(frozen=True)
class Experiment:
    config: ConfigDict
    task: Task
    format: Format
    shape: ModelShape
    scheme: type[PositionScheme]
    given: tuple[Splits, dict[str, Any] | None] | None = None
    """Splits that were read and not drawn, with what reading their files found."""
    checkpoint: Checkpoint | None = None
    """If set, it gives the model its shape, scheme, tokens and first weights."""

    @classmethod
    def from_config(cls, config: ConfigDict, run: RunDirectory | None = None) -> Self:
        """Checks the config. It starts no backend, so a mistake shows at once.

        A `run` may hold splits that came from files, and a pretrained model's description.
        """
        config_lib.check(config)
        source_of(config).check()
        task = find_piece("task", config.task, TASKS, Task)()
        text_format = find_piece("format", config.format.name, FORMATS, Format)(task, config.format)
        if config.format.markers != "none":
            text_format = Marked(text_format)
        shape = ModelShape(
            vocabulary=len(text_format.vocabulary),
            max_distance=config.model.max_distance,
            dtype=config.model.dtype,
            window=config.model.window,
            style=Style(),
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
        if run and run.problems.exists():
            stored = files.read_json(run.problems)
            parts = (list(map(task.read_problem, stored[name])) for name in ("d1", "d2", "d3"))
            given = Splits(*parts), stored["report"]
        experiment = cls(config, task, text_format, shape, scheme, given)
        if not experiment.source.pretrained:
            return experiment
        return experiment._on(find_checkpoint(config.pretrained, run.pretrained if run else None))

    def _on(self, checkpoint: Checkpoint) -> Self:
        family, options = checkpoint.family, self.config.model
        if family.architecture is PrefixDecoder and (self.config.few_shot or options.window):
            raise InputError(
                f"{checkpoint.source.name} is an encoder. It generates only after fine-tuning, and "
                "takes neither few_shot nor model.window."
            )
        spelled = dataclasses.replace(self, checkpoint=checkpoint)
        rows = family.shape.vocabulary + spelled._added_tokens()
        shape = dataclasses.replace(
            family.shape, vocabulary=rows, dtype=options.dtype, window=options.window
        )
        return dataclasses.replace(spelled, shape=shape, scheme=family.scheme)

    @property
    def source(self) -> ModelSource:
        return source_of(self.config)

    def on_symbols(self) -> Self:
        """For a baseline, which has a token for each symbol whatever the model has."""
        shape = dataclasses.replace(self.shape, vocabulary=len(self.format.vocabulary))
        return dataclasses.replace(self, shape=shape, checkpoint=None)

    @functools.cached_property
    def codec(self) -> Codec:
        if self.checkpoint is None:
            return Codec(self.format)
        single_tokens = self.config.pretrained.single_tokens
        return Subwords(self.format, self.checkpoint, single_tokens, self.shots)

    def shots(self) -> list[Problem]:
        """The worked problems in every prompt."""
        from arith_jax.data.own_splits import read_splits  # It needs this module.

        if not self.config.few_shot:
            return []
        return (read_splits(self)[0] if self._lacks_files else self.splits).train

    @property
    def _lacks_files(self) -> bool:
        return not self.given and bool(self.config.data.train_file or self.config.data.test_file)

    @functools.cached_property
    def splits(self) -> Splits:
        if self.given:
            return self.given[0]
        if self._lacks_files:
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
        if not self.task.has_lattice:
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
        architecture = ARCHITECTURES[self.config.model.architecture]
        if self.checkpoint:
            architecture = self.checkpoint.family.architecture
            in_lanes = backend.on_cpu() and not training_tokens
        kernel = Lanes() if in_lanes else Matmul()
        return architecture(self.shape, self.scheme, layout, kernel)

    def initial_params(self, key: jax.Array) -> Params:
        tokens = jnp.zeros((1, 1), jnp.int32)
        return self.model().init(key, tokens, tokens, 1)["params"]

    def pretrained_params(self) -> Params:
        assert self.checkpoint is not None
        like, seed = self.abstract_params(), self.config.seed
        return load_weights(self.checkpoint, like, self._added_tokens(), seed)

    def _added_tokens(self) -> int:
        assert isinstance(self.codec, Subwords)
        return len(self.codec.spelling.added)

    def abstract_params(self) -> Params:
        """The weights' structure and shapes."""
        return jax.eval_shape(lambda: self.initial_params(jax.random.key(0)))
