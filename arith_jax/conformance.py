"""What every task, format, position scheme and block must do, ours as well as a user's."""

import dataclasses
import functools
import operator
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from arith_jax.config.model_source import source_of
from arith_jax.config.presets import resolve_config
from arith_jax.data.encoding import Examples, encode, symbols_of
from arith_jax.envs.output_tape import output_tape
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Format, Writer, text_of, without_end
from arith_jax.inference.inspection import forced_logits, position_ids
from arith_jax.inference.trace import replay
from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder
from arith_jax.models.kernels.lanes import Lanes
from arith_jax.models.transformer import Block, attend
from arith_jax.positions.none import NoPositions
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN, Params, PathLike

_PROBLEMS = 60
_MODELLED = 4
_TOLERANCE = 1e-4
_PADDING = 3


def check_conformance(
    config: PathLike | ConfigDict, overrides: Mapping[str, Any] | None = None
) -> list[str]:
    """Tests a config's task, format, scheme and block on random weights, and names what held.

    Raises `AssertionError`, with the cause, at the first check that fails. The arguments are those
    of `train_run`.
    """
    settings = resolve_config(config, overrides)
    source_of(settings).require_symbols("The conformance check")
    experiment = Experiment.from_config(settings)
    task, rng = experiment.task, np.random.RandomState(0)
    longest = min(experiment.config.data.digits, experiment.format.layout.max_length)
    problems = _check_texts(experiment, rng)
    problems[0] = task.draw(rng, [longest] * task.operand_count, 0.0)
    with jax.default_matmul_precision("highest"):
        modelled = _check_model(experiment, encode(experiment.format, problems[:_MODELLED]))
    return [
        "problems read back as they are written",
        "worked problems parse to their answers, within the budget",
        "generation ends with the worked text",
        *modelled,
    ]


def quick_fault(experiment: Experiment) -> str | None:
    """The first fault in a user's own task or format, by the checks that need no model."""
    if ":" not in experiment.config.task + experiment.config.format.name:
        return None
    try:
        _check_texts(experiment, np.random.RandomState(0))
    except AssertionError as fault:
        return str(fault)
    return None


def _check_texts(experiment: Experiment, rng: np.random.RandomState) -> list[Problem]:
    task = experiment.task
    longest = min(experiment.config.data.digits, experiment.format.layout.max_length)
    problems = [
        task.draw(rng, rng.randint(1, longest + 1, task.operand_count).tolist(), alpha)
        for alpha in np.linspace(0, 1, _PROBLEMS)
    ]
    for problem in problems:
        _check_text(experiment.format, problem)
    _check_environment(experiment.format, problems)
    return problems


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def _check_text(text_format: Format, problem: Problem) -> None:
    task = text_format.task
    text = task.write_problem(problem)
    same = task.reads(text) and task.read_problem(text) == problem
    _require(same, f"{text!r} does not read back as the same problem.")
    spans = text_format.render(problem)
    _require(spans == text_format.render(problem), f"{text!r} is rendered in more than one way.")
    in_prompt = [span.writer is Writer.PROMPT for span in spans]
    ordered = in_prompt == sorted(in_prompt, reverse=True) and len(set(in_prompt)) == 2
    _require(ordered, "A rendering must be prompt spans, and then others.")
    output, outline = text_format.worked(problem), text_format.outline(problem)
    alike = outline[:2] == (text_of(spans, prompt=True), len(output))
    _require(alike, f"The outline of {text!r} differs from its rendering.")
    _require(text_format.budget(len(output)) >= len(output), f"{text!r} exceeds its own budget.")
    on_tape = text_format.environment.has_tape
    parsed = text_format.parse(outline.wanted if on_tape else without_end(output))
    wanted = task.solve(problem)
    strays = set(wanted) - {*task.symbols, *task.answer_symbols}
    hint = f" List {sorted(strays)} in the task's `answer_symbols`." * bool(strays)
    _require(
        parsed == wanted, f"The worked text of {text!r} parses to {parsed}, not {wanted}.{hint}"
    )


def _check_environment(text_format: Format, problems: list[Problem]) -> None:
    """Plays the worked texts, of different lengths, to the environment in one batch."""
    prompts, targets, by_model = encode(text_format, problems)
    play = jax.vmap(functools.partial(replay, text_format.environment))
    replies, _ = jax.device_get(devices.run_once(play, prompts, targets))
    for index, problem in enumerate(problems):
        outline = text_format.outline(problem)
        forced, done, faulted, stored = jax.tree.map(operator.itemgetter(index), replies)
        needed = outline.length
        stop = done.argmax() + 1 if done.any() else text_format.budget(needed)
        _require(faulted is None or not faulted[:needed].any(), "The worked text breaks a rule.")
        _require(stop == needed, f"The model's text must hold {END} once, as its last token.")
        tagged = np.where(by_model[index], NO_TOKEN, targets[index])[:needed]
        replied = np.array_equal([NO_TOKEN, *forced[: needed - 1]], tagged)
        _require(replied, "The environment does not write just the spans tagged as its own.")
        tape = None if stored is None else symbols_of(text_format, output_tape(stored[:needed]))
        right = tape in (None, outline.wanted)
        _require(right, "The worked text does not leave the answer on the tape.")


def _check_model(experiment: Experiment, examples: Examples) -> list[str]:
    shape = dataclasses.replace(experiment.shape, dtype="float32")
    experiment = dataclasses.replace(experiment, shape=shape)
    prompts, targets = examples.prompts_NxP.T, examples.targets_NxT.T
    unpadded_TxB = targets != NO_TOKEN
    model, params = experiment.model().clone(kernel=attend), _random_params(experiment)
    full = devices.compile_once(functools.partial(forced_logits, model), params, prompts, targets)
    logits = np.asarray(full(params, prompts, targets))
    _require(np.isfinite(logits).all(), "The logits are not finite.")

    def same(other_VxTxB: jax.Array, where_TxB: np.ndarray = unpadded_TxB) -> bool:
        return np.allclose(
            np.asarray(other_VxTxB)[:, where_TxB], logits[:, where_TxB], 0, _TOLERANCE
        )

    def pass_of(model: Decoder, params: Params, prompts: np.ndarray) -> jax.Array:
        return devices.run_once(functools.partial(forced_logits, model), params, prompts, targets)

    steps_Tx1 = np.arange(len(targets))[:, None]
    for first in range(len(targets) - 1):
        changed = np.where(
            unpadded_TxB & (steps_Tx1 >= first), (targets + 1) % shape.vocabulary, targets
        )
        earlier = unpadded_TxB & (steps_Tx1 <= first)
        _require(same(full(params, prompts, changed), earlier), "A token sees a later one.")
    passed = ["no look-ahead"]

    padded = np.pad(prompts, ((_PADDING, 0), (0, 0)), constant_values=NO_TOKEN)
    _require(same(pass_of(model, params, padded)), "Padding the prompt changes the logits.")
    passed.append("padding changes nothing")

    stepwise = functools.partial(_cached_logits, model.clone(kernel=Lanes()))
    cached = devices.run_once(stepwise, params, prompts, targets)
    _require(same(cached), "Decoding with the cache differs from the full pass.")
    passed.append("cached decoding equals the full pass")

    if "positions" in params:
        _check_gradients("scheme", "positions", model, params, prompts, targets)
        passed.append("the scheme's parameters get gradients")
    if experiment.block is not Block:
        other = prompts.copy()
        other[-2, 0] = (other[-2, 0] + 1) % shape.vocabulary
        moved, first_TxB = full(params, other, targets), np.arange(_MODELLED) == 0
        _require(same(moved, unpadded_TxB & ~first_TxB), "The block mixes a batch's examples.")
        _require(not same(moved), "The block does not attend: the prompt has no effect.")
        passed.append("a prompt moves the logits of its own example alone")
        _check_gradients("block", "block_0", model, params, prompts, targets)
        passed.append("the block's parameters get gradients")
    if experiment.scheme is not NoPositions:
        plain = pass_of(model.clone(scheme=NoPositions), params, prompts)
        _require(not same(plain), "The scheme has no effect: its logits are those of `none`.")
        passed.append("the logits differ from those of `none`")
    return passed


def _random_params(experiment: Experiment) -> Params:
    """Large enough that every weight moves the logits, and small enough to keep rounding low."""
    rng = np.random.default_rng(0)

    def draw(path: tuple[Any, ...], leaf: jax.Array) -> np.ndarray:
        if leaf.ndim == 0:  # A lone number is a scale or a threshold, which may be idle near 0.
            return np.array(rng.uniform(0.9, 1.1), np.float32)
        deviation = leaf.shape[-1] ** -0.5 if path[-1] == "kernel" else 0.5
        return rng.normal(path[-1] == "scale", deviation, leaf.shape).astype(np.float32)

    return dict(traverse_util.path_aware_map(draw, experiment.abstract_params()))


def _cached_logits(
    model: Decoder, params: Params, prompts_PxB: jax.Array, targets_TxB: jax.Array
) -> jax.Array:
    length, variables = len(prompts_PxB), {"params": params}
    tokens = jnp.concatenate([prompts_PxB, targets_TxB[:-1]])
    ids = position_ids(model, tokens, length)

    def step(cache: Any, new: tuple[jax.Array, jax.Array]) -> tuple[Cache, jax.Array]:
        logits, cache = model.apply(variables, cache, new[0][None], new[1][None], method="extend")
        return cache, logits[:, 0]

    cache = model.apply(variables, prompts_PxB, ids[:length], len(targets_TxB), method="start")
    return jax.lax.scan(step, cache, (tokens[length - 1 :], ids[length - 1 :]))[1].swapaxes(0, 1)


def _check_gradients(
    piece: str,
    module: str,
    model: Decoder,
    params: Params,
    prompts_PxB: np.ndarray,
    targets_TxB: np.ndarray,
) -> None:
    def loss(own: Params, params: Params) -> jax.Array:
        text = jnp.array(prompts_PxB), jnp.array(targets_TxB)
        logits = forced_logits(model, params | {module: own}, *text)
        return jnp.where(targets_TxB != NO_TOKEN, jnp.sin(logits), 0).sum()

    gradients = devices.run_once(jax.grad(loss), params[module], params)
    for name, gradient in traverse_util.flatten_dict(jax.device_get(gradients), sep="/").items():
        # Softmax cancels the keys' bias.
        useful = np.isfinite(gradient).all() and (gradient.any() or name.endswith("key/bias"))
        _require(useful, f"The {piece}'s parameter {name} gets no usable gradient.")
