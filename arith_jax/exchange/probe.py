"""Scores a few problems on imported weights, so that a wrong assumption shows."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp

from arith_jax.data.encoding import Examples
from arith_jax.data.space import Rng
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import forced_logits
from arith_jax.inference.predict import Predictor
from arith_jax.models.loss import cross_entropy
from arith_jax.runtime import devices
from arith_jax.types import Params

_DRAWS, _MAX_TOKENS, _FOR_THE_LOSS = 1_000, 15_000, 64
_MAX_HEADS = 16
_CLEARLY_LOWER, _DOES_THE_TASK = 0.8, 0.5
Origin = Literal["stated", "given", "assumed"]


def probe(experiment: Experiment, params: Params, heads: Origin) -> dict[str, Any]:
    """Scores problems of the training range. `heads` says where the number of heads came from."""
    draw, codec = experiment.data.space.stream(Rng(0)), experiment.codec
    problems = list(dict.fromkeys(draw() for _ in range(_DRAWS)))
    tokens = sum(x.shape[1] for x in codec.encode(problems)[:2]) - 1
    if tokens > (context := experiment.shape.style.context or tokens):
        raise InputError(
            f"The model's context is {context:,} tokens, and problems of data.digits = "
            f"{experiment.config.data.digits} take {tokens:,}. Lower it, or change the format."
        )
    problems = problems[: max(_MAX_TOKENS // tokens, 16)]
    completions = Predictor.of(experiment, params).complete(problems)
    correct, warnings = sum(done.correct for done in completions), []
    if correct < len(problems) / 2:
        problem, done = next(x for x in zip(problems, completions, strict=True) if not x[1].correct)
        warnings.append(
            f"It is right on only {correct:,} of {len(problems):,} problems, and answers "
            f"{experiment.task.write_problem(problem)[:60]} with "
            f"{done.as_text(experiment.format)[:60]}. If it was trained well, check the task, the "
            "format, the order of the vocabulary and data.digits."
        )
    model = experiment.config.model
    if heads != "stated" and (correct < len(problems) or model.heads or model.layers):
        warnings += _better_heads(experiment, params, codec.encode(problems[:_FOR_THE_LOSS]), heads)
    return {"probed": len(problems), "correct": correct, "warnings": warnings}


def _better_heads(
    experiment: Experiment, params: Params, examples: Examples, origin: Origin
) -> list[str]:
    """Tries other numbers of heads, since with a wrong one a model can be right on nearly all."""
    shape, (prompts, targets, mask) = experiment.shape, (jnp.asarray(x.T) for x in examples)

    def loss(heads: int, params: Params) -> jax.Array:
        model = dataclasses.replace(
            experiment, shape=dataclasses.replace(shape, heads=heads)
        ).model()
        logits = forced_logits(model, params, prompts, targets)
        return cross_entropy(logits, targets).mean(where=mask)

    counts = {shape.heads, *(n for n in range(1, _MAX_HEADS + 1) if shape.width % n == 0)}
    losses = {n: float(devices.run_once(functools.partial(loss, n), params)) for n in counts}
    best = min(losses, key=losses.__getitem__)
    if not losses[best] < _CLEARLY_LOWER * losses[shape.heads]:
        return []
    fault = (
        f"Its loss is {losses[shape.heads]:.2g} with {shape.heads} heads, and {losses[best]:.2g} "
        f"with {best}. Import it with --heads={best}."
    )
    if origin == "assumed" and losses[best] < _DOES_THE_TASK:
        raise InputError(fault)
    return [fault]
