"""Checks a config's pieces: its task's and format's texts here, and its model in `model.py`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.model_source import source_of
from arith_jax.config.own_code import own_pieces
from arith_jax.config.presets import resolve_config
from arith_jax.conformance.model import check_model, require
from arith_jax.data.encoding import encode, symbols_of
from arith_jax.envs.base import Reply
from arith_jax.envs.output_tape import output_tape
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.formats.base import END, Format, Writer, text_of, without_end
from arith_jax.inference.trace import forced_tokens, replay
from arith_jax.models import ARCHITECTURES
from arith_jax.models.meaning import encoder_refusal
from arith_jax.runtime import devices
from arith_jax.runtime.progress import say
from arith_jax.tasks.base import NO_LABEL, Problem
from arith_jax.types import NO_TOKEN, PathLike

Check = Callable[[Any, str], None]
_PROBLEMS = 60


def check_config(config: PathLike | ConfigDict, overrides: Mapping[str, Any] | None) -> list[str]:
    """Returns the checks that held, and raises `AssertionError` at the first that does not."""
    settings = resolve_config(config, overrides)
    source_of(settings).require_symbols("The conformance check")
    experiment = Experiment.from_config(settings)
    problems = _check_texts(experiment)
    modelled = check_model(experiment, effects=True)
    return [
        "problems read back as they are written",
        "worked problems parse to their answers, within the budget",
        "generation ends with the worked text",
        *modelled,
        *check_loss(experiment, max(len(experiment.format.worked(x)) for x in problems)),
    ]


def architectures_of(config: ConfigDict) -> list[str]:
    """Returns the architectures in which the config's format, scheme and mixers have a meaning."""
    source_of(config).require_symbols("The conformance check")
    given = Experiment.from_config(config)
    causal = encoder_refusal(config.model, given.scheme, given.mixers) or given.format.layout.tags
    return ["decoder"] if causal else list(ARCHITECTURES)


def require_trainable(experiment: Experiment) -> None:
    """Refuses a user's piece with which a model would not generate as it trains.

    Faults that leave the scores right get a warning.
    """
    pieces, warnings = own_pieces(experiment.config), list[str]()

    def note(holds: Any, fault: str) -> None:
        warnings.extend([] if holds else [fault])

    try:
        if {"task", "format.name"} & set(pieces):
            _check_texts(experiment, note)
        if pieces and experiment.source.reads_symbols:
            check_model(experiment, effects=False)
    except AssertionError as fault:
        raise InputError(f"Cannot train with {' and '.join(pieces.values())}. {fault}") from fault
    if warnings:
        say(f"warning: {warnings[0]} `arith-jax check` tests your pieces in full.")


def require_usable_loss(experiment: Experiment, lengths: list[int]) -> None:
    """Refuses a user's loss that fails on targets of these lengths, or mixes a batch's examples."""
    try:
        for tokens in dict.fromkeys(lengths):
            check_loss(experiment, tokens)
    except AssertionError as fault:
        raise InputError(f"Cannot train with {experiment.config.loss}. {fault}") from fault


def _check_texts(experiment: Experiment, advise: Check = require) -> list[Problem]:
    """Checks and returns some problems. `advise` takes the checks whose faults spoil no score."""
    task, rng = experiment.task, np.random.RandomState(0)
    longest = min(experiment.config.data.digits, experiment.format.layout.max_length)
    problems = [
        task.draw(rng, rng.randint(1, longest + 1, task.operand_count).tolist(), alpha)
        for alpha in np.linspace(0, 1, _PROBLEMS)
    ]
    for problem in problems:
        _check_text(experiment.format, problem, advise)
    _check_environment(experiment.format, problems, advise)
    return problems


def _check_text(text_format: Format, problem: Problem, advise: Check = require) -> None:
    task = text_format.task
    text = task.write_problem(problem)
    same = task.reads(text) and task.read_problem(text) == problem
    advise(same, f"{text!r} does not read back as the same problem.")
    spans = text_format.render(problem)
    require(spans == text_format.render(problem), f"{text!r} is rendered in more than one way.")
    in_prompt = [span.writer is Writer.PROMPT for span in spans]
    ordered = in_prompt == sorted(in_prompt, reverse=True) and len(set(in_prompt)) == 2
    require(ordered, "A rendering must be prompt spans, and then others.")
    output, outline = text_format.worked(problem), text_format.outline(problem)
    alike = outline[:2] == (text_of(spans, prompt=True), len(output))
    require(alike, f"The outline of {text!r} differs from its rendering.")
    require(text_format.budget(len(output)) >= len(output), f"{text!r} exceeds its own budget.")
    on_tape = text_format.environment.has_tape
    parsed = text_format.parse(outline.wanted if on_tape else without_end(output))
    wanted = text_format.true_answer(problem)
    strays = set(wanted) - {NO_LABEL, *task.symbols, *task.answer_symbols}
    hint = f" List {sorted(strays)} in the task's `answer_symbols`." * bool(strays)
    advise(parsed == wanted, f"The worked text of {text!r} parses to {parsed}, not {wanted}.{hint}")


def _check_environment(text_format: Format, problems: list[Problem], advise: Check) -> None:
    """Plays the worked texts, of different lengths, to the environment in one batch."""
    prompts, targets, by_model = encode(text_format, problems)

    @jax.vmap
    def play(prompt_P: jax.Array, tokens_T: jax.Array) -> Reply:
        replies, _ = replay(text_format.environment, prompt_P, tokens_T)
        return replies._replace(forced=forced_tokens(text_format.environment, prompt_P, replies))

    replies = jax.device_get(devices.run_once(play, prompts, targets))
    for index, problem in enumerate(problems):
        outline = text_format.outline(problem)
        forced, done, faulted, stored = jax.tree.map(operator.itemgetter(index), replies)
        needed = outline.length
        stop = done.argmax() + 1 if done.any() else text_format.budget(needed)
        if faulted is not None and faulted[:needed].any():  # Results count that under its name.
            advise(False, "The worked text breaks a rule.")
            continue
        require(stop == needed, f"The model's text must hold {END} once, as its last token.")
        tagged = np.where(by_model[index], NO_TOKEN, targets[index])[:needed]
        replied = np.array_equal(forced[:needed], tagged)
        require(replied, "The environment does not write just the spans tagged as its own.")
        tape = None if stored is None else symbols_of(text_format, output_tape(stored[:needed]))
        right = tape in (None, outline.wanted)
        require(right, "The worked text does not leave the answer on the tape.")


_EXAMPLES = 3


def check_loss(experiment: Experiment, tokens: int) -> list[str]:
    """Returns the checks that held on targets of this length, and raises if one fails."""
    if ":" not in experiment.config.loss:
        return []
    rng, vocabulary = np.random.default_rng(0), experiment.shape.vocabulary
    logits_VxTxB = rng.normal(size=(vocabulary, tokens, _EXAMPLES)).astype(np.float32)
    targets_TxB = rng.integers(vocabulary, size=(tokens, _EXAMPLES), dtype=np.int32)
    mask_TxB = np.arange(tokens)[:, None] <= tokens * np.arange(1, _EXAMPLES + 1) // _EXAMPLES

    def whole_and_part(*batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        return experiment.loss(*batch), experiment.loss(*(x[..., 1:] for x in batch))

    whole, part = devices.run_once(whole_and_part, logits_VxTxB, targets_TxB, mask_TxB)
    whole, part = np.where(mask_TxB, whole, 0), np.where(mask_TxB[:, 1:], part, 0)
    require(np.isfinite(whole).all(), "The loss is not finite.")
    require(
        np.allclose(whole[:, 1:], part, rtol=1e-3, atol=1e-5),
        "One example's loss depends on the others in its batch, which training cuts into parts.",
    )
    return ["an example's loss is its own"]
