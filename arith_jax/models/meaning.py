"""Refuses model keys that have no meaning together, such as a window for a recurrence."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.models.attention import Attention
from arith_jax.models.census import MixerCall
from arith_jax.models.lstm import Lstm
from arith_jax.models.mixer import SequenceMixer
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import ATTENTION_HOOKS, PositionScheme, overrides


def require_meaning(
    model: ConfigDict,
    shape: ModelShape,
    scheme: type[PositionScheme],
    mixers: Sequence[type[SequenceMixer]],
) -> None:
    """Raises `InputError` if the position scheme or mixers conflict with the other model keys.

    The error names the keys that conflict.
    """
    if model.architecture != "decoder" and (reason := encoder_refusal(model, scheme, mixers)):
        raise InputError(f"{reason}. Set model.architecture to decoder.")
    if len(mixers) > shape.layers:
        raise InputError(
            f"model.mixer lists {len(mixers)} mixers, but model.layers is {shape.layers}."
        )
    if Attention in mixers or model.block != "standard":  # A user's block may attend by itself.
        return
    only_in_attention = overrides(scheme, *ATTENTION_HOOKS) and not overrides(scheme, "embed")
    idle = {
        "model.window": shape.window,
        "model.canon's B": "B" in model.canon,
        "model.qk_norm": model.qk_norm,
        f"model.position={model.position}": only_in_attention,
        "model.head_width": model.head_width and set(mixers) == {Lstm},
    }
    for key in filter(idle.get, idle):
        remedy = "Use none, or a scheme that embeds" if "=" in key else "Leave it out"
        raise InputError(
            f"{key} acts on attention, and with model.mixer={model.mixer} no layer attends. "
            f"{remedy}."
        )


def require_canon_in_use(model: ConfigDict, census: Sequence[MixerCall]) -> None:
    """Raises `InputError` if a user's block never reaches one of the config's Canon layers."""
    for letter in model.canon:
        if not any(call.path[-1].startswith(f"canon_{letter.lower()}") for call in census):
            raise InputError(
                f"model.canon has {letter}, but the block {model.block} never reaches that layer. "
                "A and C are in `Block.residual`, B is in `Attention`, and D is in `Block.mlp`."
            )


def encoder_refusal(
    model: ConfigDict, scheme: type[PositionScheme], mixers: Sequence[type[SequenceMixer]]
) -> str | None:
    """Returns why an encoder cannot use these mixers and this scheme, or None if it can."""
    if set(mixers) != {Attention}:
        piece = f"The mixer {model.mixer}"
    elif scheme.causal:
        piece = f"The position scheme {model.position}"
    else:
        return None
    return f"{piece} reads from left to right, and an encoder_decoder's encoder reads both ways"
