"""What makes a family of pretrained models: a shape, a few tokens, and a map of its weights."""

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from arith_jax.errors import InputError
from arith_jax.models.decoder import Decoder
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import PositionScheme

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Tensors = Mapping[str, np.ndarray]
# From their names to ours.
ACTIVATIONS = {"gelu_new": "gelu", "gelu": "exact_gelu", "relu": "relu"}


class Family(abc.ABC):
    """Maps one kind of checkpoint's config and tensors onto our transformer."""

    architecture: ClassVar[type[Decoder]]
    scheme: ClassVar[type[PositionScheme]]
    prefix: ClassVar[str] = ""
    """Some checkpoints have it before their tensors' names."""
    by_lines: ClassVar[bool] = False
    """Whether a line break ends an output too."""

    shape: ModelShape
    opening: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()
    """The tokens round a prompt."""
    end: int

    @abc.abstractmethod
    def __init__(self, config: Mapping[str, Any], tokenizer: "Tokenizer") -> None:
        """Reads the model's shape and tokens from its `config.json`."""

    @abc.abstractmethod
    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        """Returns one of our weights, such as `block_0/mlp_up/kernel`, from their tensors."""


def require_settings(config: Mapping[str, Any], **supported: Any) -> None:
    """Raises `InputError` unless each setting is left out or has the supported value."""
    for key, value in supported.items():
        if config.get(key, value) != value:
            raise InputError(f"its {key} is {config[key]!r}, and only {value!r} is supported")


def activation_of(name: str) -> str:
    if name not in ACTIVATIONS:
        raise InputError(f"its activation is {name!r}, which is none of {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[name]


def torch_name(module: str, leaf: str) -> str:
    return f"{module}.{'bias' if leaf == 'bias' else 'weight'}"
