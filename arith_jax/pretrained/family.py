"""What makes a family of pretrained models: a shape, a few tokens, and a map of its weights."""

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from flax import traverse_util

from arith_jax.errors import InputError, quoted
from arith_jax.models.decoder import Decoder
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import PositionScheme
from arith_jax.types import Params

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Tensors = Mapping[str, np.ndarray]
_TOKEN_AXES = {"tokens/rows": 0, "tokens/table": 1, "head/kernel": 0, "head_bias": 0}
# From their names to ours.
ACTIVATIONS = {"gelu_new": "gelu", "gelu": "exact_gelu", "relu": "relu"}


class TensorMap(abc.ABC):
    """Maps another library's tensors onto our weights, for pretrained and imported models alike."""

    @abc.abstractmethod
    def weight(self, name: str, tensors: Tensors) -> np.ndarray:
        """Returns one of our weights, such as `block_0/mlp_up/kernel`, from their tensors."""

    def mapped(
        self, tensors: Tensors, like: Params, by_token: Callable[[np.ndarray, int], np.ndarray]
    ) -> tuple[Params, list[str]]:
        """Returns our weights in the structure of `like`, and the names of the unused tensors.

        `by_token` gets each weight that has a vector for every token, with the tokens' axis, and
        may reorder or extend it. An `InputError` has a clause as its message.
        """
        params, reading = {}, _Reading(tensors)
        for name, wanted in traverse_util.flatten_dict(like, sep="/").items():
            try:
                weights = np.ascontiguousarray(self.weight(name, reading), np.float32)
                if name in _TOKEN_AXES:
                    weights = np.ascontiguousarray(by_token(weights, _TOKEN_AXES[name]))
                fits = weights.shape == wanted.shape
            except KeyError as error:
                raise InputError(f"it lacks the tensor {quoted(error.args[0], 80)}") from error
            except InputError:
                raise
            except (ValueError, IndexError):
                fits = False
            source = reading.names[-1] if reading.names else name
            if not fits:
                shape = np.shape(tensors.get(source, ()))
                raise InputError(f"{source} has the shape {shape}, which does not fit its config")
            if not np.isfinite(weights).all():
                raise InputError(f"{source} holds NaN or infinity")
            params[name] = weights
        return traverse_util.unflatten_dict(params, sep="/"), sorted(
            tensors.keys() - set(reading.names)
        )


class _Reading(dict[str, np.ndarray]):
    """Holds tensors, and lists the `names` of those that have been read."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__(tensors)
        self.names: list[str] = []

    def __getitem__(self, name: str) -> np.ndarray:
        self.names.append(name)
        return super().__getitem__(name)


class Family(TensorMap):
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

    def named(self, tensors: Tensors) -> Tensors:
        """Returns a checkpoint's tensors under the names that `weight` reads."""
        return {name.removeprefix(self.prefix): x for name, x in tensors.items()}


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
