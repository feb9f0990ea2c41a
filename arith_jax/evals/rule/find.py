"""Finds the rule that a model follows from its answers alone."""

from typing import Any

import numpy as np

from arith_jax.data.rules import Rule
from arith_jax.errors import InputError
from arith_jax.evals.counts import wilson_interval
from arith_jax.evals.lattice.numbers import answer_pairs, lattice_task
from arith_jax.evals.lattice.tally import EXCEPTION_COLUMNS
from arith_jax.evals.lattice.window import Window, check_sample
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.rule.fit import fit_rule
from arith_jax.inference.answerer import Model
from arith_jax.runtime import hosts
from arith_jax.storage import files
from arith_jax.storage.identity import changes
from arith_jax.storage.paths import Path
from arith_jax.tasks.digits import digits_of

IGNORED = 0.95
"""A digit counts as ignored if changing it leaves at least this share of the answers unchanged."""
EXPLAINS = 0.9
"""A rule explains a model if it gives at least this share of the model's answers."""
LARGEST = 10**8
"""The upper bound on the operands with which the model is probed."""
_PROBES = 2_000


def find_rule(loaded: LoadedModel, digits: int | None, examples: int, seed: int) -> dict[str, Any]:
    """Searches for a rule that explains the model's answers, and stores and returns the result.

    The search tries operands of `digits` digits. If `digits` is None, it tries the widest operands
    first and then narrower ones. A rule that it finds is tested on `examples` newly drawn pairs.
    """
    text_format = loaded.experiment.format
    base = lattice_task(text_format).base
    check_sample(examples, seed)
    widest = min(text_format.layout.max_length, len(digits_of(LARGEST, base)) - 1)
    if digits is not None and not (isinstance(digits, int) and 1 <= digits <= widest):
        raise InputError(f"The width to probe must be from 1 to {widest} digits, not {digits!r}.")

    tried, rule = [], None
    for width in range(widest, min(widest - 1, 1), -1) if digits is None else [digits]:
        window = Window.checked(range(base**width), range(base**width), text_format)
        probed, candidate = _probe(loaded, window, width, np.random.RandomState((seed, 0, width)))
        tried.append(probed)
        # That a model is right on short operands does not explain what it does with long ones.
        telling = any(probed["ignored_digits"].values()) or len(tried) == 1
        if telling and (probed["fit"] or 0) >= EXPLAINS:
            rule = candidate
            break

    result: dict[str, Any] = {
        "step": loaded.step,
        "seed": seed,
        "explained": rule is not None,
    }
    result |= {key: tried[-1 if rule else 0][key] for key in ("digits", "ignored_digits")}
    result |= dict.fromkeys(("rule", "words", "readings", "agreement", "interval"))
    result |= {"examples": 0, "counter_examples": [], "exhausted_sum": 0, "tried": tried}
    if rule:
        result |= _test(loaded, rule, window, examples, np.random.RandomState((seed, 1)))
    result |= {"base": base, **loaded.provenance()}
    path = _path(loaded)
    return {**files.write_json(path, result), "file": str(path)}


def found_rule(loaded: LoadedModel) -> Rule:
    path = _path(loaded)
    found = hosts.on_lead(lambda: files.read_if_whole(path))
    if not found or changes(found.get("identity"), loaded.identity):
        found = find_rule(loaded, None, 10_000, 0)
    if not found["explained"]:
        raise InputError("No rule explains this model's answers. `eval rule` shows what was tried.")
    return Rule.from_dict(lattice_task(loaded.experiment.format), found["readings"])


def _path(loaded: LoadedModel) -> Path:
    return loaded.folder / "rule" / f"step{loaded.step}.json"


def _probe(
    model: Model, window: Window, width: int, rng: np.random.RandomState
) -> tuple[dict[str, Any], Rule | None]:
    """Finds the digits that the model ignores, by changing each digit of random pairs in turn.

    Returns a record of the probe, and the rule that is fitted to the ignored digits. The rule is
    None if the model ignores every digit of an operand.
    """
    operands = window.sample(rng, _PROBES)
    answers, task = answer_pairs(model, *operands), lattice_task(model.experiment.format)

    def unchanged(side: int, power: int) -> float:
        digit = operands[side] // (place := task.base**power) % task.base
        other = (digit + rng.randint(1, task.base, _PROBES)) % task.base
        changed = [x + (i == side) * (other - digit) * place for i, x in enumerate(operands)]
        return float(np.mean(answer_pairs(model, *changed) == answers))

    shares = {name: [unchanged(i, k) for k in range(width)] for i, name in enumerate("ab")}
    ignored = {name: [k for k, x in enumerate(xs) if x >= IGNORED] for name, xs in shares.items()}
    rule, fit = None, None
    if all(len(powers) < width for powers in ignored.values()):
        rule = fit_rule(task, width, ignored["a"], ignored["b"], *operands, answers)
        fit = float(np.mean(rule.apply(*operands) == answers))
    probed = {"digits": width, "unchanged": shares, "ignored_digits": ignored}
    return probed | {"best_rule": rule and str(rule), "fit": fit}, rule


def _test(
    model: Model, rule: Rule, window: Window, examples: int, rng: np.random.RandomState
) -> dict[str, Any]:
    a_N, b_N = window.sample(rng, examples)
    broken = answer_pairs(model, a_N, b_N) != rule.apply(a_N, b_N)
    agreeing = examples - int(broken.sum())
    return {
        "rule": str(rule),
        "words": rule.words(),
        "readings": rule.to_dict(),
        "examples": examples,
        "agreement": agreeing / examples,
        "interval": wilson_interval(agreeing, examples, window.pairs),
        "counter_examples": smallest_counter_examples(
            model, rule, window, a_N[broken], b_N[broken]
        ),
        "exhausted_sum": EXHAUSTED_SUM,
    }


EXHAUSTED_SUM = 300
"""The search for counter-examples tries every pair of the window whose sum is below this."""
_SHOWN = 5

Pair = tuple[int, int]


def smallest_counter_examples(
    model: Model, rule: Rule, window: Window, a_N: np.ndarray, b_N: np.ndarray
) -> list[dict[str, int]]:
    """Searches for the pairs of smallest sum on which the model's answer breaks the rule.

    The search starts from all pairs whose sum is below `EXHAUSTED_SUM`, and from the known
    counter-examples `(a_N, b_N)`. It then lowers one digit at a time in the smallest
    counter-examples so far, until that finds no smaller ones.
    """
    small = window.a[:EXHAUSTED_SUM]
    pending = {(a, b) for a in small for b in small[: EXHAUSTED_SUM - a]}
    pending |= set(zip(a_N.tolist(), b_N.tolist(), strict=True))
    seen: set[Pair] = set()
    found: list[list[int]] = []
    while pending:
        a, b = np.array(list(pending), np.int64).T
        columns = a, b, answer_pairs(model, a, b), rule.apply(a, b), rule.task.apply(a, b)
        found += np.stack(columns, axis=1)[columns[2] != columns[3]].tolist()
        found = sorted(found, key=lambda row: (row[0] + row[1], row[0]))[:_SHOWN]
        seen |= pending
        pending = {pair for x, y, *_ in found for pair in _lowered(x, y, rule.task.base)} - seen
    return [dict(zip(EXCEPTION_COLUMNS, row, strict=True)) for row in found]


def _lowered(a: int, b: int, base: int) -> list[Pair]:
    def less(x: int) -> list[int]:
        places = (base**power for power in range(x.bit_length()))
        return [x - n * place for place in places for n in range(1, x // place % base + 1)]

    return [*((x, b) for x in less(a)), *((a, y) for y in less(b))]
