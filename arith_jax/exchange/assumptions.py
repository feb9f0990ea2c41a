"""The config of an imported model: what its files state, the user gives, or is assumed."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.keys import SHAPE_KEYS, SIZES
from arith_jax.config.schema import changed_keys, dimensions, flatten, make_config
from arith_jax.errors import InputError, quoted
from arith_jax.exchange.found import Found
from arith_jax.exchange.gpt2 import FoundGpt2
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.tasks.numeric import NumericTask

_KEPT = "task", "seed", "options.", "format.", "data.", "model."
_FROM_THE_WEIGHTS = (
    "size",
    "layers",
    "heads",
    "width",
    "mlp_width",
    "context",
    "biases",
    "tied_head",
)
_FAMILY = "model.position", "model.architecture", "model.mixer"
_OF_TRAINING = "data.train_file", "data.test_file", "data.tfds_dir"
_PAPERS_DIGITS = 3


def imported_config(
    found: Found, base: ConfigDict | None, given: Mapping[str, Any]
) -> tuple[ConfigDict, list[str]]:
    """Returns the run's config, and a sentence for each assumption.

    Without a `base`, the text is minGPT's adder's. A `given` key that cannot hold is refused.
    """
    if found.own_class and "model.position" not in given:
        raise found.refusal(
            f"its config.json names {quoted(found.own_class, 80)}, which is code of its author's "
            "own. Such a subclass may have other positions than its parent, or none, and its files "
            "do not say. State the scheme, as in --config.model.position=none"
        )
    if found.own_class and "position" in found.stated:
        scheme = {"position": given["model.position"]}
        scheme |= {"rope_base": found.stated["rope_base"]} if scheme["position"] == "rope" else {}
        rest = {key: x for key, x in found.stated.items() if key != "rope_base"}
        found = dataclasses.replace(found, stated=rest | scheme)
    config, assumed = _config(found, base, given)
    if found.own_class:
        assumed.append(f"{quoted(found.own_class, 80)} changes nothing but the positions.")
    held = flatten(config) | {f"model.{name}": x for name, x in dimensions(config.model).items()}
    held |= {f"model.{name}": x for name, x in found.shape().items()}
    held["model.mlp_width"] = held["model.mlp_width"] or 4 * held["model.width"]
    for key, value in flatten(make_config(given)).items():
        if key in given and value not in (None, held[key]):
            cause = (
                f"its weights have {held[key]}" if key.startswith("model.") else "it is not trained"
            )
            raise found.refusal(f"{key} cannot be {value}, since {cause}. Leave that key out")
    return config, assumed


def _config(
    found: Found, base: ConfigDict | None, given: Mapping[str, Any]
) -> tuple[ConfigDict, list[str]]:
    chosen, assumed = make_config(base or {}, given), list[str]()
    if chosen.pretrained.name or chosen.endpoint.url:
        raise found.refusal("the config is that of a pretrained model. Use it as pretrained.name")
    keys = {
        key: value
        for key, value in changed_keys(chosen).items()
        if (key.startswith(_KEPT) or (key.startswith("test.") and key in given))
        and key not in _OF_TRAINING
    } | {"steps": 0}
    if found.has_our_names:
        return make_config(keys), assumed
    if isinstance(found, FoundGpt2):
        return _gpt2_config(found, base, keys, given, assumed), assumed

    keys = _without_configs_model(keys, given)
    if base is None and chosen.format.name == "padded" and "format.operand_digits" not in given:
        raise found.refusal("its files do not say which text it reads. Name that with --config")
    keys = {key: value for key, value in keys.items() if key not in SHAPE_KEYS}
    return make_config(keys, {"model": found.shape()}), assumed


def _without_configs_model(keys: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the keys under `model`, except those that the user has `given` one by one."""
    return {key: x for key, x in keys.items() if key in given or not key.startswith("model.")}


def _gpt2_config(
    found: FoundGpt2,
    base: ConfigDict | None,
    keys: Mapping[str, Any],
    given: Mapping[str, Any],
    assumed: list[str],
) -> ConfigDict:
    """Completes the config's `keys` with a model of which the files state only a part."""
    named = base is not None
    if others := sorted((x for x in _FAMILY if x in keys), key=given.__contains__):
        key = others[-1]
        cause = f"it is a decoder with absolute positions, and {key} is {keys[key]}"
        if key in given:
            raise found.refusal(cause)
        kept = _without_configs_model(keys, given)
        applied = ", ".join(x for x in kept if x.startswith("model."))
        assumed.append(
            f"The config describes another model: {cause}. So these keys of the config are left "
            f"out: {', '.join(x for x in keys if x not in kept)}."
            + f" Those that you gave are applied: {applied}."
            * bool(applied)
        )
        keys = kept
        named = False
    sizes = dimensions(make_config(keys).model) if named else {}
    keys = {k: x for k, x in keys.items() if k.removeprefix("model.") not in _FROM_THE_WEIGHTS}
    shape = found.shape()
    if base is None and "format.name" not in keys:
        keys |= _adders_text(found, make_config(keys), given, assumed)
    text_format = Experiment.from_config(make_config(keys)).format
    if isinstance(text_format, Padded):
        needed, context = text_format.layout.extents.tokens[-1], shape["context"]
        if needed > context:
            raise found.refusal(f"its context is {context}, and this format has {needed} tokens")
        shape["context"] = None if needed == context else context
    shape["heads"] = _heads(found, sizes, given, assumed)
    if "norm_epsilon" in found.stated:
        shape["norm_epsilon"] = found.stated["norm_epsilon"]
    own = given.get("model.activation") or keys.get("model.activation")
    shape["activation"] = found.stated.get("activation") or own
    if not shape["activation"]:
        family = (
            "GPT-2" if found.from_transformers else "nanoGPT" if shape["tied_head"] else "minGPT"
        )
        shape["activation"] = "exact_gelu" if family == "nanoGPT" else "gelu"
        assumed.append(f"model.activation is {shape['activation']}, as in {family}.")
    if size := _size_of(shape):
        # Stored runs name such a model by its size, and a second import must find the same config.
        implied = "model.heads" not in given and shape["heads"] == SIZES[size]["heads"]
        shape |= {"size": size, "layers": None, "width": None} | (
            {"heads": None} if implied else {}
        )
    return make_config(keys, {"model": shape})


def _size_of(shape: Mapping[str, Any]) -> str | None:
    fitting = (k for k, x in SIZES.items() if all(x[n] == shape[n] for n in ("layers", "width")))
    return next(fitting, None)


def _heads(
    found: Found, named: Mapping[str, int], given: Mapping[str, Any], assumed: list[str]
) -> int:
    """Returns the number of heads. `named` has the dimensions of the config's model, if any."""
    shape, stated, own = found.shape(), found.stated.get("heads"), given.get("model.heads")
    if stated and own not in (None, stated):
        raise found.refusal(f"it states that it has {stated} heads, not {own}")
    if stated or own:
        return stated or own  # type: ignore[return-value]
    sizes, origin = SIZES.get(_size_of(shape) or "", {}), f"minGPT's {_size_of(shape)}"
    if named and all(named[x] == shape[x] for x in ("layers", "width")):
        sizes, origin = dict(named), "the config"
    if not sizes:
        raise InputError(
            f"{found.path} has {shape['layers']} layers of width {shape['width']}, which is none "
            f"of {', '.join(SIZES)}, and its shapes do not show the number of heads. Give it with "
            "--heads."
        )
    assumed.append(f"It has {sizes['heads']} heads, as in {origin}. --heads sets another number.")
    return sizes["heads"]


def _adders_text(
    found: Found, config: ConfigDict, given: Mapping[str, Any], assumed: list[str]
) -> dict[str, Any]:
    """Returns the keys of minGPT's adder's text, with the width that the context shows."""
    task, context = Experiment.from_config(config).task, found.shape()["context"]
    assert isinstance(task, NumericTask)
    widths = range(1, min(context, 100))
    each, around = task.operand_count, config.format.signs + 2 * config.format.zero_borders
    tokens = {each * (n + around) + task.answer_digits(n) - 1: n for n in widths}
    width = given.get("format.operand_digits") or tokens.get(context)
    if not width:
        raise InputError(
            f"{found.path} is not a model of {config.task} on padded digits: its vocabulary is "
            f"{found.vocabulary_size} and its context {context}. Name its task and format with "
            "`arith-jax import --config`."
        )
    digits = given.get("data.digits", min(_PAPERS_DIGITS, width))
    if digits > width:
        raise InputError(f"--digits is {digits}, but {found.path} reads at most {width} digits.")
    assumed.append(f"The task is {config.task}, on operands that are padded to {width} digits.")
    if "data.digits" not in given:
        assumed.append(f"It was trained on up to {digits} digits. --digits sets another length.")
    beyond = given.get("data.ood_digits", digits + 1 if digits < width else 0)
    return {"format.operand_digits": width, "data.digits": digits, "data.ood_digits": beyond}
