"""Builds the pieces that a config names."""

import dataclasses
import functools
from typing import Self

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from arith_jax.config import schema
from arith_jax.config.keys import STYLE_KEYS
from arith_jax.config.lookup import find_piece
from arith_jax.config.model_source import ModelSource, source_of
from arith_jax.config.options import Options
from arith_jax.config.own_code import mixer_names
from arith_jax.data.dataset import Dataset
from arith_jax.data.encoding import Codec
from arith_jax.data.labels import Labels, honour_labels, read_labels
from arith_jax.errors import InputError
from arith_jax.formats import FORMATS
from arith_jax.formats.base import Format
from arith_jax.formats.blind import blind_layout
from arith_jax.formats.markers import Marked
from arith_jax.formats.spare import with_spare_tokens
from arith_jax.models import ARCHITECTURES, MIXERS
from arith_jax.models.attention import Attention
from arith_jax.models.census import MixerCall, taking_census
from arith_jax.models.context import Hooks, no_hooks
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels.choice import kernel_for
from arith_jax.models.loss import Loss, loss_of
from arith_jax.models.meaning import require_canon_in_use, require_meaning
from arith_jax.models.mixer import Mixer, SequenceMixer
from arith_jax.models.prefix_decoder import PrefixDecoder
from arith_jax.models.transformer import Block
from arith_jax.nn.shapes import ModelShape, Style
from arith_jax.positions.base import PositionScheme
from arith_jax.positions.registry import POSITIONS
from arith_jax.pretrained.characters import Characters
from arith_jax.pretrained.checkpoint import Checkpoint, find_checkpoint
from arith_jax.pretrained.subwords import Subwords
from arith_jax.runtime import backend
from arith_jax.storage.identity import Identity, own_code
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import Task
from arith_jax.types import Params


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Holds the task, format, data and model of one config."""

    config: ConfigDict
    source: ModelSource
    task: Task
    format: Format
    data: Dataset
    loss: Loss
    codec: Codec
    architecture: type[Decoder]
    shape: ModelShape
    scheme: type[PositionScheme]
    block: type[Block] = Block
    mixers: tuple[type[SequenceMixer], ...] = (Attention,)
    checkpoint: Checkpoint | None = None
    """A pretrained model's description, which gave the model's pieces."""
    hooks: Hooks = no_hooks

    @property
    def identity(self) -> Identity:
        """Returns the hashes of the user's code and of the data: all but that of the weights."""
        return {**own_code(self.config), **self.data.digests}

    @property
    def parameter_count(self) -> int | None:
        """Returns the number of weights, which for a served model is unknown."""
        if not self.source.has_weights:
            return None
        return sum(x.size for x in jax.tree.leaves(self.abstract_params()))

    @classmethod
    def from_config(
        cls, config: ConfigDict, run: RunDirectory | None = None, labels: Labels | None = None
    ) -> Self:
        """Checks the config. It starts no backend, so a mistake shows at once.

        A `run` may hold splits that came from files, and a pretrained model's description.
        `labels` take the place of a training file.
        """
        schema.check(config)
        backend.configure()  # Whatever starts JAX later then gets the same devices.
        source = source_of(config)
        source.check()
        own_code(config)  # Its hash is taken as it is loaded.
        options = Options(config)
        task = options.applied(find_piece("task", config.task, TASKS, Task))()
        if reason := task.refusal():
            raise InputError(f"The task {config.task} does not go with these options: {reason}.")
        honour_labels(task)
        writer = options.applied(find_piece("format", config.format.name, FORMATS, Format))
        if config.format.spare_tokens:
            writer = with_spare_tokens(writer)
        text_format = writer(task, config.format)
        if config.format.markers != "none":
            text_format = Marked(text_format)
        if text_format.layout.tags:
            source.require_symbols("The format tagging")
            if config.model.architecture != "decoder":
                raise InputError("The format tagging has no use for an encoder_decoder's encoder.")
        data = Dataset(task, config, run, None, () if labels is None else read_labels(task, labels))
        if data.rounds.count:
            text_format.layout = blind_layout(text_format, data.rounds.labelled_length)
        pieces = config, source, task, text_format, data, loss_of(config)
        if source.pretrained:
            options.require_all_taken()
            checkpoint = find_checkpoint(config.pretrained, run.pretrained if run else None)
            return cls(
                *pieces, *_pretrained(config, text_format, data, checkpoint), checkpoint=checkpoint
            )
        block = options.applied(find_piece("block", config.model.block, {"standard": Block}, Block))
        scheme = find_piece("position scheme", config.model.position, POSITIONS, PositionScheme)
        scheme = options.applied(scheme)
        names = mixer_names(config)
        mixers = tuple(options.applied(find_piece("mixer", x, MIXERS, Mixer)) for x in names)
        options.require_all_taken()
        experiment = cls(*pieces, *_from_scratch(config, text_format, scheme), block, mixers)
        require_meaning(config.model, experiment.shape, scheme, mixers)
        return experiment

    def model(self, training_tokens: int = 0) -> Decoder:
        """Returns the model, with the fastest kernel to decode, or to train on this many tokens."""
        layout = self.format.layout
        kernel = kernel_for(
            training_tokens, lambda: layout.extents.tokens[-1], self.source.pretrained
        )
        remat = self.config.model.remat and training_tokens > 0
        pieces = self.shape, self.scheme, layout, kernel, self.block, self.mixers, self.hooks
        return self.architecture(*pieces, remat=remat, census=self._traced[1])

    def initial_params(self, key: jax.Array) -> Params:
        """Returns the weights from which training starts."""
        tokens = jnp.zeros((1, 1), jnp.int32)
        model = self.architecture(
            self.shape, self.scheme, self.format.layout, block_class=self.block, mixers=self.mixers
        )
        return model.init(key, tokens, tokens, 1)["params"]

    def abstract_params(self) -> Params:
        """Returns the weights' structure and shapes."""
        return jax.tree.map(lambda x: x, self._traced[0])

    @functools.cached_property
    def _traced(self) -> tuple[Params, tuple[MixerCall, ...]]:
        """Traces the model once, for the shapes of its weights and the mixers that it calls."""
        with taking_census() as census:
            # JAX would skip the trace of a function that it has seen before, so this one is new.
            params = jax.eval_shape(lambda: self.initial_params(jax.random.key(0)))
        require_canon_in_use(self.config.model, census)
        return params, tuple(census)


_ModelPieces = tuple[Codec, type[Decoder], ModelShape, type[PositionScheme]]


def _style(options: ConfigDict) -> Style:
    gates = {"geglu": "gelu", "swiglu": "silu"}
    style = Style(**{name: options[name] for name in STYLE_KEYS})
    if style.activation in gates:
        return dataclasses.replace(style, activation=gates[style.activation], gated=True)
    return style


def _from_scratch(
    config: ConfigDict, text_format: Format, scheme: type[PositionScheme]
) -> _ModelPieces:
    options = config.model
    shape = ModelShape(
        vocabulary=len(text_format.vocabulary),
        max_distance=options.max_distance,
        dtype=options.dtype,
        window=options.window,
        style=_style(options),
        **schema.dimensions(options),
    )
    if reason := scheme(shape, text_format.layout, parent=None).refusal():
        raise InputError(
            f"The position scheme {options.position} does not fit {config.task} in the "
            f"{config.format.name} format with this model: {reason}."
        )
    return Codec(text_format), ARCHITECTURES[options.architecture], shape, scheme


def _pretrained(
    config: ConfigDict, text_format: Format, data: Dataset, checkpoint: Checkpoint
) -> _ModelPieces:
    family, options = checkpoint.family, config.model
    if family.architecture is PrefixDecoder and (config.few_shot or options.window):
        raise InputError(
            f"{checkpoint.source.name} is an encoder. It generates only after fine-tuning, and "
            "takes neither few_shot nor model.window."
        )
    kind = Characters if checkpoint.by_characters else Subwords
    codec = kind(text_format, checkpoint, config.pretrained.single_tokens, data.shots)
    rows = family.shape.vocabulary + len(codec.added)
    shape = dataclasses.replace(
        family.shape, vocabulary=rows, dtype=options.dtype, window=options.window
    )
    return codec, family.architecture, shape, family.scheme
