"""Lists the config keys that the proofs model, and refuses a run that has any other value.

A new key fails a test until it is listed here: in `MODELLED` if it can change the forward pass or
the text, and otherwise in `NO_EFFECT`. Each kind of proof then narrows these models further.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from arith_jax.certify import schemes
from arith_jax.config.schema import flatten
from arith_jax.formats import FORMATS
from arith_jax.tasks import TASKS


class Modelled(NamedTuple):
    """Says which values of one key the proofs model."""

    allows: Callable[[Any], bool]
    otherwise: str = "no proof models that value"
    """Why another value is refused."""


def _only(*values: Any, otherwise: str = Modelled._field_defaults["otherwise"]) -> Modelled:
    return Modelled(values.__contains__, otherwise)


_ANY = Modelled(lambda _: True)
_OWN_WEIGHTS = "only models that were trained from scratch or imported are covered"
_UNKNOWN_CODE = "nothing is known of what a user's code does"
_SIZES = "size", "layers", "heads", "width", "head_width", "mlp_width", "window", "loops"
_OF_SCHEMES = "context", "max_distance", "rope_base", "offset_margin"
_SWITCHES = "qk_norm", "biases", "tied_head", "input_injection"
_OF_THE_TEXT = "operand_digits", "max_length", "template", "vocabulary", "spare_tokens"
_ORDER_AND_SIGNS = "reverse_answer", "reverse_operands", "signs", "zero_borders", "blank_column"
_OPTIONS = "base", "modulus", "operand_count", "symbol_count", "distinct"

MODELLED: dict[str, Modelled] = {
    "pretrained.name": _only(None, otherwise=_OWN_WEIGHTS),
    "endpoint.url": _only(None, otherwise=_OWN_WEIGHTS),
    "few_shot": _only(False, otherwise=_OWN_WEIGHTS),
    "task": _only(*TASKS, otherwise=_UNKNOWN_CODE),
    "format.name": _only(*FORMATS, otherwise=_UNKNOWN_CODE),
    "model.block": _only("standard", otherwise=_UNKNOWN_CODE),
    "model.mixer": Modelled(
        lambda names: {x.strip() for x in names.split(",")} == {"attention"},
        "the state of its mixer depends on the whole text",
    ),
    "model.canon": _only("", otherwise="Canon layers mix tokens outside attention"),
    "model.position": _only(
        *schemes.COVERED,
        otherwise="a score must depend only on two tokens and their places, by a built-in scheme. "
        "With this one, a key's weight depends on the other tokens, or the ids depend on the "
        "problem",
    ),
    "model.stick_breaking": _only(None),
    "model.architecture": _only("decoder", otherwise="each key depends on the whole prompt"),
    "model.dtype": _only("float32", otherwise="the bound on rounding is for float32"),
    "model.norm": _only("layer", "rms", "none"),
    "model.norm_position": _only("before", "after", "both"),
    "model.norm_epsilon": _ANY,
    "model.activation": _only("gelu", "exact_gelu", "relu", "geglu", "swiglu"),
    "format.markers": _only("none", "ordered", "random", "consecutive"),
    **{f"model.{name}": _ANY for name in (*_SIZES, *_OF_SCHEMES, *_SWITCHES)},
    # A proof reads the text from the format itself, and refuses one that it cannot follow.
    **{f"format.{name}": _ANY for name in (*_OF_THE_TEXT, *_ORDER_AND_SIGNS)},
    **{f"options.{name}": _ANY for name in (*_OPTIONS, "masked_heads", "random_start")},
}

NO_EFFECT = (
    *("seed", "steps", "batch_size", "loss", "init_from", "init_step", "lattice_sample"),
    *("checkpoint_every", "eval_every", "evals_per_decade", "eval_examples"),
    *("data.", "early_stop.", "rounds.", "test.", "validation.", "optimizer."),
    *("pretrained.", "endpoint."),
    *("model.dropout", "model.remat", "model.random_loops", "model.init_std"),
    *("model.embedding_std", "model.test_offset_share"),
)
"""Keys that act only in training and scoring, or only beside a value that is refused above. An
entry that ends in a dot stands for all the other keys of its group."""


def is_listed(key: str) -> bool:
    """Tells whether the proofs know what this key does."""
    return key in MODELLED or key in NO_EFFECT or key.partition(".")[0] + "." in NO_EFFECT


def refusal_of_model(config: ConfigDict) -> str | None:
    """Returns why no proof covers a model with this config, or None if one may."""
    keys = flatten(config)
    for key, (allows, otherwise) in MODELLED.items():
        if key in keys and not allows(keys[key]):
            return f"its {key} is {keys[key]}, and {otherwise}"
    # A user's optimizer, loss or filter may take options. Those of built-in pieces must be listed.
    trains_by_own_code = any(":" in keys[x] for x in ("optimizer.name", "loss", "rounds.filter"))
    for key in keys:
        if not is_listed(key) and not (key.startswith("options.") and trains_by_own_code):
            return f"no proof models its key {key}"
    return None
