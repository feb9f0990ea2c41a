"""A model's named activations as users see them: NumPy arrays, with the batch first."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import stack_rows
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import logits_and_activations, position_ids
from arith_jax.inference.predict import Predictor
from arith_jax.models.decoder import Decoder
from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params

MAX_BYTES = 2**32


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Inspection:
    """One pass over each problem's prompt and the model's own greedy output.

    Prompts are padded on the left and outputs on the right, so all prompts end at one index.
    Padding has the label "", and zeros in every array.
    """

    tokens: list[list[str]]
    """For each problem, the labels of the tokens that the decoder reads."""
    positions: np.ndarray
    """Problems by tokens: the ids that the position scheme gave them."""
    encoder_tokens: list[list[str]] | None
    """Those that the encoder reads, if there is one."""
    vocabulary: list[str]
    logits: np.ndarray
    """Problems by tokens by vocabulary. Each is for the token that comes next."""
    activations: dict[str, np.ndarray]
    """Problems by tokens by features. A name that ends in `heads` has heads before features."""
    attention: dict[str, np.ndarray]
    """Problems by heads by queries by keys."""

    def __repr__(self) -> str:
        return f"Inspection({', '.join([*self.activations, *self.attention])})"


def is_pattern(name: str) -> bool:
    return name.endswith("/pattern")


def batch_first(name: str, x: Any) -> Any:
    """The model keeps the tokens and then the batch last. A pattern keeps its queries in place."""
    return x.transpose(_order(name, x.ndim))


def batch_last(name: str, x: Any) -> Any:
    return x.transpose(np.argsort(_order(name, x.ndim)).tolist())


def activation_shapes(experiment: Experiment, prompt: int, output: int) -> dict[str, Any]:
    """Of one example, in the order in which the model computes them."""
    text, shapes = (jnp.zeros((n, 1), jnp.int32) for n in (prompt, output)), {}

    def trace(params: Params) -> None:
        found = _everything(experiment.model(), params, *text)[1]
        shapes.update({name: batch_first(name, x).shape for name, x in found.items()})

    jax.eval_shape(trace, experiment.abstract_params())
    return shapes


def inspect(
    experiment: Experiment, predictor: Predictor, problems: Sequence[Problem]
) -> Inspection:
    model, codec = experiment.model(), experiment.codec
    prompts_NxP, outputs_NxT = _texts(predictor, problems)
    prompt, output = prompts_NxP.shape[1], outputs_NxT.shape[1]
    shapes = activation_shapes(experiment, prompt, output).values()
    each = 4 * (sum(map(np.prod, shapes)) + (prompt + output) * model.shape.vocabulary)
    if each * len(problems) > MAX_BYTES:
        raise InputError(
            f"These activations take {each * len(problems) / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30}. Inspect fewer or shorter problems at a time."
        )

    def program(params: Params, prompts_PxB: jax.Array, outputs_TxB: jax.Array) -> Any:
        logits, found = _everything(model, params, prompts_PxB, outputs_TxB)
        ids = position_ids(model, jnp.concatenate([prompts_PxB, outputs_TxB[:-1]]), prompt)
        arrays = {"logits": logits, **found}.items()
        # The batcher reverses all axes. A list keeps its order, where a dictionary is sorted.
        turned = [{name: batch_first(name, x).T.astype(jnp.float32)} for name, x in arrays]
        return turned, model.decoder_positions(ids, ids[prompt - 1])

    batch = predictor.policy.batch_size(len(problems), prompt, output)
    batch = int(max(1, min(batch, MAX_BYTES // 16 // each)))
    rows = predictor.weights, prompts_NxP, outputs_NxT
    listed, positions = predictor.batcher.map("inspect", program, batch, *rows)
    found = {name: x for entry in listed for name, x in entry.items()}

    encodes = isinstance(model, EncoderDecoder)
    read_NxL = np.hstack([prompts_NxP, outputs_NxT])[:, (prompt - 1) * encodes : -1]
    for name, x in found.items():
        real = (prompts_NxP if name.startswith("encoder") else read_NxL) != NO_TOKEN
        real = real[:, None] if is_pattern(name) else real
        found[name] = x * real.reshape(*real.shape, *[1] * (x.ndim - real.ndim))

    vocabulary = list(codec.names(np.arange(model.shape.vocabulary)))
    labelled = functools.partial(np.take, np.array([*vocabulary, ""], object))
    return Inspection(
        tokens=labelled(read_NxL).tolist(),
        positions=positions[:, -read_NxL.shape[1] :] * (read_NxL != NO_TOKEN),
        encoder_tokens=labelled(prompts_NxP).tolist() if encodes else None,
        vocabulary=vocabulary,
        logits=found.pop("logits"),
        activations={name: x for name, x in found.items() if not is_pattern(name)},
        attention={name: x for name, x in found.items() if is_pattern(name)},
    )


def _order(name: str, axes: int) -> list[int]:
    moved = [axes - 1] if is_pattern(name) else [axes - 1, axes - 2]
    return [*moved, *range(axes - len(moved))]


def _everything(
    model: Decoder, params: Params, prompts_PxB: jax.Array, outputs_TxB: jax.Array
) -> Any:
    return logits_and_activations(
        model, params, prompts_PxB, outputs_TxB, lambda name: True, "untrimmed"
    )


def _texts(predictor: Predictor, problems: Sequence[Problem]) -> tuple[np.ndarray, np.ndarray]:
    """The prompts, and the greedy outputs. The last token of an output is never read."""
    job = predictor.job(problems)
    prompts = [row[row >= 0][::-1].tolist() for row in job.rows[0]]
    outputs = [
        [*row[row >= 0][:-1].tolist(), NO_TOKEN] for row in predictor.roll_out(job).tokens_TxB
    ]
    return stack_rows(prompts, NO_TOKEN)[:, ::-1], stack_rows(outputs, NO_TOKEN)
