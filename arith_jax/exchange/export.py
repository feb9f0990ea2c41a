"""Writes a run's model as a folder of safetensors, a config and a tokenizer."""

import json
from typing import Any

import numpy as np
from flax import traverse_util

from arith_jax.errors import require_extra
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.exchange.sources import OWN_FILE, OWN_TYPE
from arith_jax.exchange.tokenizer import tokenizer_files
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.models.attention import Attention
from arith_jax.models.decoder import Decoder
from arith_jax.models.transformer import Block
from arith_jax.pretrained.family import ACTIVATIONS
from arith_jax.pretrained.gpt2 import as_gpt2
from arith_jax.storage import files, paths
from arith_jax.types import PathLike


def export_run(workdir: PathLike, out: PathLike, *, step: int | None = None) -> dict[str, Any]:
    """Writes a run's model as a folder of safetensors, a config and a tokenizer.

    If the model has GPT-2's architecture, as the default model does, the `transformers` library can
    load the folder. Any other model keeps this package's names for its weights. `import_model`
    reads both kinds of folder. Exporting needs the `pretrained` extra.

    Args:
        workdir: The run's directory.
        out: The folder to write, which must be new or empty.
        step: The training step whose checkpoint is exported. The default is the newest checkpoint.

    Returns:
        The dictionary that `arith-jax export --json` prints. It has the folder as `out`, the
        `step`, and the `model_type`. Its `reasons` say why the model is no GPT-2, and are empty if
        it is one. Its `needs_environment` is True if the model reads an environment's replies as
        it generates.

    Example:
        >>> exported = arith_jax.export_run("runs/quickstart", "exports/adder")
        >>> model_type = exported["model_type"]  # "gpt2"
    """
    require_extra("pretrained", "Exporting", "safetensors", "tokenizers")
    from safetensors.numpy import save

    folder = paths.path_of(out)
    files.require_vacant(folder, "new folder")
    loaded = LoadedModel.load(workdir, step)
    experiment, weights = loaded.experiment, traverse_util.flatten_dict(loaded.params, sep="/")
    written, end = tokenizer_files(experiment)
    config: dict[str, Any] = {"model_type": OWN_TYPE}
    if not (reasons := _differences_from_gpt2(experiment)):
        weights = as_gpt2(weights)
        config = _gpt2_config(experiment, len(weights["transformer.wpe.weight"]), end)
        generation = {"do_sample": False, "eos_token_id": end, "pad_token_id": end}
        if isinstance(experiment.format, Padded) and not experiment.codec.ends:
            generation["max_new_tokens"] = experiment.format.answer_digits
        else:  # Left to itself, transformers stops after 20 tokens.
            generation["max_length"] = config["n_positions"] + 1
        written["generation_config.json"] = json.dumps(generation, indent=2)
    tensors = {name: np.ascontiguousarray(x) for name, x in weights.items()}
    files.write_bytes(folder / "model.safetensors", save(tensors, {"format": "pt"}))
    files.write_json(
        folder / OWN_FILE, {"config": experiment.config.to_dict(), "step": loaded.step}
    )
    # It comes last, so that no library opens a folder that was left half written.
    for name, text in (written | {"config.json": json.dumps(config, indent=2)}).items():
        files.write_bytes(folder / name, text.encode())
    return {
        "out": str(folder),
        "step": loaded.step,
        "model_type": config["model_type"],
        "reasons": reasons,
        "needs_environment": experiment.format.environment.replies,
    }


def _differences_from_gpt2(experiment: Experiment) -> list[str]:
    shape, style, model = experiment.shape, experiment.shape.style, experiment.config.model
    family = experiment.checkpoint.config["model_type"] if experiment.checkpoint else "gpt2"
    if family != "gpt2":
        return [f"it is a {family}"]
    differences = {
        "it has an encoder": experiment.architecture is not Decoder,
        f"its positions are {model.position}": model.position != "absolute",
        f"its block is {model.block}": experiment.block is not Block,
        f"its mixer is {model.mixer}": set(experiment.mixers) != {Attention},
        "it has Canon layers": bool(style.canon),
        "it normalises queries and keys": style.qk_norm,
        "its heads do not add up to its width": shape.heads * shape.head_width != shape.width,
        f"its norm is {style.norm}": style.norm != "layer",
        f"its norm_position is {style.norm_position}": style.norm_position != "before",
        "its MLP is gated": style.gated,
        "it tags its input, where GPT-2 would continue it": experiment.format.layout.tags,
        "it loops": style.loops > 1,
        "it has a window": model.window > 0,
    }
    return [reason for reason, holds in differences.items() if holds]


def _gpt2_config(experiment: Experiment, context: int, end: int | None) -> dict[str, Any]:
    shape, style = experiment.shape, experiment.shape.style
    return {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": shape.vocabulary,
        "n_positions": context,
        "n_embd": shape.width,
        "n_layer": shape.layers,
        "n_head": shape.heads,
        "n_inner": shape.mlp_width,
        "activation_function": {y: x for x, y in ACTIVATIONS.items()}[style.activation],
        "layer_norm_epsilon": style.norm_epsilon,
        "scale_attn_weights": style.scaled_scores,
        "tie_word_embeddings": style.tied_head,
        **dict.fromkeys(
            ("embd_pdrop", "attn_pdrop", "resid_pdrop"), experiment.config.model.dropout
        ),
        "bos_token_id": None,
        "eos_token_id": end,
    }
