"""A teacher-forced pass over worked problems: its position ids, logits and attention."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.data.encoding import Examples, encode_prompts
from arith_jax.experiment import Experiment
from arith_jax.inference.predict import Predictor
from arith_jax.models.context import Hook
from arith_jax.models.decoder import Decoder
from arith_jax.models.encoder_decoder import EncoderDecoder
from arith_jax.models.loss import cross_entropy
from arith_jax.runtime import devices, tuning
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.types import NO_TOKEN, AttentionMap, Params


def forced_logits(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> jax.Array:
    """Returns the logits (VxTxB) for each target token, given the true ones before it."""
    inputs = model.inputs(prompts_PxB, targets_TxB)
    return cast(jax.Array, model.apply({"params": params}, *inputs))


def forced_batch_size(
    model: Decoder, predictor: Predictor, prompts_NxP: np.ndarray, targets_NxT: np.ndarray
) -> int:
    """Returns how many of these texts one teacher-forced pass should take."""
    (count, prompt), target = prompts_NxP.shape, targets_NxT.shape[1]
    batch = predictor.policy.batch_size(count, prompt + target, 0)
    return max(1, min(batch, tuning.MAX_LOGITS // (model.shape.vocabulary * target)))


def token_losses(model: Decoder, predictor: Predictor, examples: Examples) -> np.ndarray:
    """Returns the cross-entropy (NxT) of each target token, without dropout."""

    def losses(params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return cross_entropy(
                forced_logits(model, params, prompts_PxB, targets_TxB), targets_TxB
            )

    prompts, targets, _ = examples
    batch = forced_batch_size(model, predictor, prompts, targets)
    weights = sum(x.size for x in jax.tree.leaves(predictor.weights.params))
    is_light = weights * (prompts.size + targets.size) <= tuning.LIGHT_WORK
    return predictor.batcher.map(
        "loss", losses, batch, predictor.weights, prompts, targets, is_light=is_light
    )


def mean_loss(model: Decoder, predictor: Predictor, examples: Examples) -> float:
    """Returns the mean cross-entropy of the tokens that carry a loss, without dropout."""
    return float(token_losses(model, predictor, examples)[examples.loss_mask_NxT].mean())


def within_positions(
    experiment: Experiment, predictor: Predictor, problems: Sequence[Problem]
) -> np.ndarray:
    """Tells for each problem whether the position scheme has enough ids for its correct text."""
    model = experiment.model()
    capacity = model.scheme(model.shape, model.layout, parent=None).capacity()
    if capacity is None:
        return np.ones(len(problems), bool)

    def within(params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array) -> jax.Array:
        ids_LxB = model.inputs(prompts_PxB, targets_TxB)[1]
        last = len(ids_LxB) - len(targets_TxB)
        decoded_TxB = model.decoder_positions(ids_LxB[last:], ids_LxB[last])
        # A text's last token is written, but never read.
        read_TxB = jnp.where(targets_TxB == NO_TOKEN, 0, decoded_TxB)
        return jnp.concatenate([ids_LxB[: last + 1], read_TxB]).max(axis=0) < capacity

    prompts, targets, _ = experiment.codec.encode(problems)
    batch = predictor.policy.batch_size(len(problems), prompts.shape[1], targets.shape[1])
    return predictor.batcher.map("within", within, batch, predictor.weights, prompts, targets)


def logits_and_activations(
    model: Decoder,
    params: Params,
    prompts_PxB: jax.Array,
    targets_TxB: jax.Array,
    wanted: Callable[[str], bool],
    trim: bool = True,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Runs a teacher-forced pass. Returns the logits, and the activations that `wanted` names.

    The logits are for the target tokens (VxTxB). If `trim` is false, there are logits after every
    token that the decoder reads.
    """
    found = {}

    def record(name: str, x: jax.Array, *tokens: Any) -> jax.Array:
        found[name] = hook(x, *tokens) if (hook := model.hooks(name)) else x
        return found[name]

    def hooks(name: str) -> Hook | None:
        return functools.partial(record, name) if wanted(name) else model.hooks(name)

    inputs = model.inputs(prompts_PxB, targets_TxB)
    with jax.default_matmul_precision("highest"):
        logits = model.clone(hooks=hooks).apply({"params": params}, *inputs, trim=trim)
    return cast(jax.Array, logits), found


def probabilities_and_state(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the next-token probabilities (VxTxB), and the state after each prompt (DxB).

    That state is the activation `final`, which is the head's input, at the prompt's last token.
    """
    text = prompts_PxB, targets_TxB
    logits, found = logits_and_activations(model, params, *text, lambda name: name == "final")
    return jax.nn.softmax(logits, axis=0), found["final"][:, 0]


def watch(
    model: Decoder, predictor: Predictor, problems: Sequence[Problem], texts: Sequence[Symbols]
) -> tuple[np.ndarray, np.ndarray]:
    """Runs a teacher-forced pass over each problem's prompt, followed by its entry of `texts`.

    Returns the next-token probabilities (NxTxV) along each text, and the head's input at each
    prompt's last token (NxD).
    """
    text_format = predictor.codec.format
    prompts = encode_prompts(text_format, [text_format.outline(x).prompt for x in problems])
    texts_NxT = encode_prompts(text_format, [text[::-1] for text in texts])[:, ::-1]
    program = functools.partial(probabilities_and_state, model)
    batch = predictor.policy.batch_size(len(prompts), prompts.shape[1], texts_NxT.shape[1])
    return predictor.batcher.map("watch", program, batch, predictor.weights, prompts, texts_NxT)


def attention_maps(experiment: Experiment, params: Params, problem: Problem) -> list[AttentionMap]:
    """Returns the weights of each layer's attention on one problem's prompt and correct output.

    In the decoder, only the queries that predict a token of the output are kept.
    """
    prompts, targets, _ = experiment.codec.encode([problem])
    model = experiment.model()
    text_L = np.array(model.layout.text(prompts.T, targets.T))[:, 0]
    prompt, read = experiment.codec.names(prompts[0]), experiment.codec.names(text_L)

    def patterns(params: Params) -> dict[str, jax.Array]:
        text = jnp.array(prompts.T), jnp.array(targets.T)
        return logits_and_activations(model, params, *text, lambda x: x.endswith("/pattern"))[1]

    found = jax.device_get(devices.run_once(patterns, params))
    predicting = read[-targets.shape[1] :]
    sites = [("block", "attention", "decoder", predicting, read)]
    if isinstance(model, EncoderDecoder):
        sites = [
            ("encoder", "attention", "encoder", prompt, prompt),
            ("block", "attention", "decoder", predicting, predicting),
            ("block", "cross", "cross", predicting, prompt),
        ]
    return [
        AttentionMap(f"{kind} {layer + 1}", weights[:, -len(queries) :, :, 0], queries, keys)
        for stack, module, kind, queries, keys in sites
        for layer in range(model.shape.depth)
        if (weights := found.get(f"{stack}_{layer}/{module}/pattern")) is not None
    ]
