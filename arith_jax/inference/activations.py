"""A model's named activations as users see them: NumPy arrays, with the batch first."""

import dataclasses
import fnmatch
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import stack_rows
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import logits_and_activations
from arith_jax.inference.predict import Predictor
from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params

MAX_BYTES = 2**32


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Inspection:
    """Holds the logits, attention weights and activations that `Run.inspect` recorded.

    They come from one forward pass over each problem's prompt and the model's own greedy output.
    The output's last token is left out, since the model never reads it. All arrays are NumPy
    arrays, with the problems as their first axis.

    Prompts are padded on the left and outputs on the right, so all prompts end at one index.
    Padding has the label "", and zeros in every array. Under the `tagging` format, the pass is over
    the input alone, which is padded on the right.

    Example:
        >>> seen = run.inspect("349+705", "12+7")
        >>> labels = seen.tokens[0]  # The tokens that the model read for 349+705.
        >>> weights = seen.attention["block_0/attention/pattern"][0]  # Heads by queries by keys.
        >>> stream = seen.activations["block_0/resid_post"][0]  # Tokens by features.
        >>> likeliest = [seen.vocabulary[i] for i in seen.logits[0].argmax(axis=-1)]
    """

    tokens: list[list[str]]
    """For each problem, the labels of the tokens that the decoder reads."""
    positions: np.ndarray
    """The position id of each token in `tokens`, as an array of problems by tokens."""
    encoder_tokens: list[list[str]] | None
    """For each problem, the labels of the tokens that the encoder reads. It is None if the model
    has no encoder."""
    vocabulary: list[str]
    """The label of each token id, in the order of the last axis of `logits`."""
    logits: np.ndarray
    """The logits for the token that follows each token, as an array of problems by tokens by
    vocabulary."""
    activations: dict[str, np.ndarray]
    """The activations by name, such as "block_0/resid_pre", each as an array of problems by tokens
    by features. An attention's `queries`, `keys`, `values` and `heads` have an axis for the heads
    before their features."""
    attention: dict[str, np.ndarray]
    """The attention weights by name, such as "block_0/attention/pattern", each as an array of
    problems by heads by queries by keys."""

    def __repr__(self) -> str:
        return f"Inspection({', '.join([*self.activations, *self.attention])})"


def is_pattern(name: str) -> bool:
    return name.endswith("/pattern")


def batch_first(name: str, x: Any) -> Any:
    """Transposes an activation from the model's layout to the user's, batch and then tokens first.

    Attention weights, whose names end in "/pattern", only have their batch moved to the front.
    """
    return x.transpose(_order(name, x.ndim))


def batch_last(name: str, x: Any) -> Any:
    return x.transpose(np.argsort(_order(name, x.ndim)).tolist())


def activation_shapes(experiment: Experiment, prompt: int, output: int) -> dict[str, Any]:
    """Returns each activation's shape for one example, in the order of their computation."""
    text, shapes = (jnp.zeros((prompt, 1), jnp.int32), jnp.zeros((output, 1), jnp.int32)), {}

    def trace(params: Params) -> None:
        found = logits_and_activations(
            experiment.model(), params, *text, lambda _: True, trim=False
        )[1]
        shapes.update({name: batch_first(name, x).shape for name, x in found.items()})

    jax.eval_shape(trace, experiment.abstract_params())
    return shapes


def inspect(
    experiment: Experiment,
    predictor: Predictor,
    problems: Sequence[Problem],
    patterns: str | Sequence[str] | None = None,
) -> Inspection:
    """Runs the model on each prompt and its own greedy output, and records what it computes.

    The result has the logits, and the activations whose names match one of the shell-style
    `patterns`. If `patterns` is None, it has all activations.
    """
    model, codec = experiment.model(), experiment.codec
    prompts_NxP, outputs_NxT = _texts(predictor, problems)
    prompt, output = prompts_NxP.shape[1], outputs_NxT.shape[1]
    shapes = activation_shapes(experiment, prompt, output)
    names = tuple(shapes) if patterns is None else _matching(list(shapes), patterns)
    each = 4 * (
        sum(np.prod(shapes[name]) for name in names) + (prompt + output) * model.shape.vocabulary
    )
    if each * len(problems) > MAX_BYTES:
        raise InputError(
            f"These activations take {each * len(problems) / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30}. Inspect fewer or shorter problems at a time, or name fewer "
            "activations."
        )

    def program(params: Params, prompts_PxB: jax.Array, outputs_TxB: jax.Array) -> Any:
        text = prompts_PxB, outputs_TxB
        logits, found = logits_and_activations(model, params, *text, names.__contains__, trim=False)
        ids = model.inputs(*text)[1]
        arrays = {"logits": logits, **found}.items()
        # The batcher reverses all axes. A list keeps its order, where a dictionary is sorted.
        turned = [{name: batch_first(name, x).T.astype(jnp.float32)} for name, x in arrays]
        return turned, model.decoder_positions(ids, ids[prompt - 1])

    batch = predictor.policy.batch_size(len(problems), prompt, output)
    batch = int(max(1, min(batch, MAX_BYTES // 16 // each)))
    rows = predictor.weights, prompts_NxP, outputs_NxT
    listed, positions = predictor.batcher.map(("inspect", names), program, batch, *rows)
    found = {name: x for entry in listed for name, x in entry.items()}

    encodes = isinstance(model, EncoderDecoder)
    text_NxL = np.array(model.layout.text(prompts_NxP.T, outputs_NxT.T)).T
    read_NxL = text_NxL[:, prompt - 1 :] if encodes else text_NxL
    for name, x in found.items():
        of_prompt = name.startswith("encoder") or name.endswith(("cross/keys", "cross/values"))
        real = (prompts_NxP if of_prompt else read_NxL) != NO_TOKEN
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


def _matching(names: list[str], patterns: str | Sequence[str]) -> tuple[str, ...]:
    """Returns the names that match any of these shell-style patterns.

    Raises `InputError` if a pattern matches no name.
    """
    chosen = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (matches := fnmatch.filter(names, str(pattern))):
            raise InputError(f"Unknown activation {pattern!r}. This model has: {', '.join(names)}.")
        chosen.update(matches)
    return tuple(name for name in names if name in chosen)


def _texts(predictor: Predictor, problems: Sequence[Problem]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the prompts (NxP) and the model's greedy outputs (NxT), as token ids.

    The last token of each output is replaced by padding, since the model never reads it.
    """
    job = predictor.job(problems)
    prompts = [row[row >= 0][::-1].tolist() for row in job.rows[0]]
    outputs = [
        [*row[row >= 0][:-1].tolist(), NO_TOKEN] for row in predictor.roll_out(job).tokens_TxB
    ]
    return stack_rows(prompts, NO_TOKEN)[:, ::-1], stack_rows(outputs, NO_TOKEN)
