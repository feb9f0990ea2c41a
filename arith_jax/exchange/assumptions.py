"""The config of an imported model: what its files state, the user gives, or is assumed."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from arith_jax.config.schema import SIZES, changed_keys, dimensions, make_config
from arith_jax.errors import InputError
from arith_jax.exchange.sources import Found
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.tasks.numeric import NumericTask

_KEPT = "task", "seed", "options.", "format.", "data.", "model.dropout", "model.dtype"
_OF_TRAINING = "data.train_file", "data.test_file", "data.tfds_dir"
_PAPERS_DIGITS = 3


def imported_config(
    found: Found, base: ConfigDict | None, given: Mapping[str, Any]
) -> tuple[ConfigDict, list[str]]:
    """With a sentence for each assumption. Without a `base`, the text is minGPT's adder's."""
    chosen, assumed = make_config(base or {}, given), list[str]()
    if chosen.pretrained.name or chosen.endpoint.url:
        raise found.refusal("the config is that of a pretrained model. Use it as pretrained.name")
    kept = (*_KEPT, "model.") if found.has_our_names else _KEPT
    keys = {k: x for k, x in changed_keys(chosen).items() if k.startswith(kept)}
    keys = {k: x for k, x in keys.items() if k not in _OF_TRAINING} | {"steps": 0}
    if found.has_our_names:
        return make_config(keys), assumed

    shape = found.shape()
    if base is None and chosen.format.name == "padded":
        keys |= _adders_text(found, make_config(keys), given, assumed)
    text_format = Experiment.from_config(make_config(keys)).format
    if isinstance(text_format, Padded):
        needed, context = text_format.layout.extents.tokens[-1], shape["context"]
        if needed > context:
            raise found.refusal(f"its context is {context}, and this format has {needed} tokens")
        shape["context"] = None if needed == context else context
    shape["heads"] = _heads(found, chosen, given, base is not None, assumed)
    shape["activation"] = given.get("model.activation") or found.stated.get("activation")
    if not shape["activation"]:
        tied = shape["tied_head"]
        shape["activation"] = "exact_gelu" if tied else "gelu"
        assumed.append(
            f"model.activation is {shape['activation']}, as in {'nanoGPT' if tied else 'minGPT'}."
        )
    if size := _size_of(shape):
        # Earlier releases stored such a model by its size's name.
        implied = "model.heads" not in given and shape["heads"] == SIZES[size]["heads"]
        shape |= {"size": size, "layers": None, "width": None} | (
            {"heads": None} if implied else {}
        )
    return make_config(keys, {"model": shape}), assumed


def _size_of(shape: Mapping[str, Any]) -> str | None:
    fitting = (k for k, x in SIZES.items() if all(x[n] == shape[n] for n in ("layers", "width")))
    return next(fitting, None)


def _heads(
    found: Found, chosen: ConfigDict, given: Mapping[str, Any], named: bool, assumed: list[str]
) -> int:
    shape, stated, own = found.shape(), found.stated.get("heads"), given.get("model.heads")
    if stated and own not in (None, stated):
        raise found.refusal(f"it states that it has {stated} heads, not {own}")
    if stated or own:
        return stated or own  # type: ignore[return-value]
    sizes, origin = SIZES.get(_size_of(shape) or "", {}), f"minGPT's {_size_of(shape)}"
    if named and all(dimensions(chosen.model)[x] == shape[x] for x in ("layers", "width")):
        sizes, origin = dimensions(chosen.model), "the config"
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
    """The context shows the operands' width."""
    task, context = Experiment.from_config(config).task, found.shape()["context"]
    assert isinstance(task, NumericTask)
    widths = range(1, min(context, 100))
    each = task.operand_count
    tokens = {each * (n + config.format.signs) + task.answer_digits(n) - 1: n for n in widths}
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
