"""The claims of Xu et al. 2023."""

import collections
import itertools
import statistics
from collections.abc import Iterator

from analysis.claim import ALL, NONE, Claim, fit_finals, span, spans
from analysis.common import LATTICES, finals, one_of, read_result, read_seeds, row_of, swept
from analysis.variant_tables import steps_to_learn
from arith_jax.comparison.settings import Setting
from arith_jax.plots.percent import percent, whole_percent

RECIPE = {"model.position": "absolute", "model.dropout": 0.1}
_REMARK = "Section 4.2"
_VARIANTS = {
    "v1": ("With units always 0 in training, an adder ignores the units", "Table 3, V1: 100%"),
    "v2": ("With tens always 0 in training, an adder ignores the tens", "Table 3, V2: 100%"),
    "v3": ("The rule holds with the answer not reversed", "Table 3, V3: 100%"),
    "v4": ("The rule holds for 7-digit operands", "Table 3, V4: 100%"),
    "no_two_digits": ("The rule also forms after training on 1 and 3 digits alone", _REMARK),
    "longer_b": ("After training on a longer b, each operand has its own modulus", _REMARK),
}


def claims() -> Iterator[Claim]:
    results = read_seeds("equivalence_add").items()
    runs = [
        row_of({"settings": {}, "seed": x, "result": y, "parameters": None}) for x, y in results
    ]
    add, multiply = "train --config=equivalence_add", "train --config=equivalence_mul"
    multipliers = {
        name: (f"{multiply}:size={size}", setting, f"equivalence.md#{part}-digits")
        for name, size, result, part in [
            ("3-digit multiplication with dropout", "dropout", "equivalence_mul_dropout", "three"),
            ("3-digit multiplication without dropout", "muon", "equivalence_mul_muon", "three"),
            ("2-digit multiplication", "cpu", "equivalence_mul", "two"),
        ]
        for setting in swept(result)
    }
    yield _in_range_only("Addition", add, Setting({}, runs), "equivalence.md#the-papers-recipe")
    for task, measured in multipliers.items():
        yield _in_range_only(task, *measured)
    yield from _lattices()
    for task, measured in multipliers.items():
        yield _follows(f"{task} follows its rule", "Figure 2: 100%", *measured)
    yield from _instruments()
    yield _scale()
    for name, (claim, source) in _VARIANTS.items():
        (setting,) = swept(f"variants/{name}")
        command = f"train --config={'equivalence_add' if name == 'v3' else 'quickstart'}"
        yield _follows(
            claim, source, f"{command}:variant={name}", setting, "equivalence.md#variants"
        )
    yield _slowdown()
    (stopped,) = swept("early_stop")
    saved = [x["steps_saved"] for x in finals(stopped.fitted, "early_stop")]
    kept = fit_finals(stopped)
    yield Claim(
        "Training can stop once the rule has formed",
        "Section 7: no figure",
        f"{add} --config.early_stop.enabled",
        f"{span(kept)} right, with {min(saved):,} to {max(saved):,} steps saved",
        [x > 0 and y >= ALL for x, y in zip(saved, kept, strict=True)],
        "equivalence.md#the-early-stop",
        [stopped],
    )


def _in_range_only(task: str, command: str, setting: Setting, section: str) -> Claim:
    near, far = fit_finals(setting), fit_finals(setting, "ood_accuracy")
    checks = [x >= ALL and y <= NONE for x, y in zip(near, far, strict=True)]
    claim, ours = f"{task} is right only in range", f"{span(near)} in range, {span(far)} beyond"
    return Claim(claim, "Figure 1", command, ours, checks, section, [setting])


def _follows(claim: str, source: str, command: str, setting: Setting, section: str) -> Claim:
    shares = fit_finals(setting, "rule_agreement")
    ours = " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares)))))
    return Claim(claim, source, command, ours, [x >= ALL for x in shares], section, [setting])


def _lattices() -> Iterator[Claim]:
    for folder, claim, source, flags in [
        ("lattice", "Every sum below 10⁴ follows the rule", "Figure 2: 100%", ""),
        (
            "five_digits",
            "Sums of 5 digits follow the rule",
            "Section 4: 100%",
            " --a=10000:100000 --b=10000:100000 --sample=100000",
        ),
    ]:
        results = [read_result(f"{folder}/{name}") for name in LATTICES]
        shares = [x["rule_matches"] / x["pairs"] for x in results]
        ours = "Their model {}; ours {}".format(*map(percent, shares))
        checks, section = [x >= ALL for x in shares], "equivalence.md#the-full-lattice"
        yield Claim(claim, source, f"eval lattice{flags}", ours, checks, section, models="2 models")


def _instruments() -> Iterator[Claim]:
    means = [
        read_result(f"distances/{x}")["mean_distance"] for x in ("model_s2", "multiply_3_dropout")
    ]
    yield Claim(
        "Equivalent problems get the same probabilities",
        "Figure 3: alike by eye",
        "eval probs --a=0:10000 --b=0:10000",
        "Mean distance: their adder {:.4f}; our multiplier with dropout {:.4f}".format(*means),
        [x <= NONE for x in means],
        "equivalence.md#probabilities",
        models="2 models",
    )
    shares = [x["separation"] for x in read_result("repr/authors")["panels"]]
    yield Claim(
        "Hidden states sort by the units digit as accuracy rises",
        "Figure 4: mixed, then separate",
        "eval repr",
        f"From untrained to trained, neighbours match in {', '.join(map(whole_percent, shares))}%",
        [all(x <= y for x, y in itertools.pairwise(shares)), shares[-1] >= ALL],
        "equivalence.md#hidden-states",
        models="4 models",
    )


def _scale() -> Claim:
    settings = swept("equivalence_scale")
    shares = collections.defaultdict[str, list[float]](list)
    for setting in settings:
        shares[setting["model.size"]] += fit_finals(setting, "rule_agreement")
    return Claim(
        "The rule forms at every model and data size",
        "Figure 5: towards 100%",
        "sweep --config=equivalence_scale:size=settled",
        spans(shares),
        [share >= ALL for seeds in shares.values() for share in seeds],
        "equivalence.md#model-size-and-data",
        settings,
    )


def _slowdown() -> Claim:
    (forward,), reverse = swept("variants/v3"), one_of("equivalence_conditions", RECIPE)
    usual = statistics.median(x or float("inf") for x in steps_to_learn(reverse))
    ends = zip(steps_to_learn(forward.fitted), finals(forward.fitted, "step"), strict=True)
    ratios = [(learned or last) / usual for learned, last in ends]
    return Claim(
        "With the answer not reversed, an adder learns over twice as slowly",
        "7.44 times",
        "train --config=equivalence_add:variant=v3",
        f"{min(ratios):.2f} to {max(ratios):.2f} times (bar: over 2)",
        [ratio > 2 for ratio in ratios],
        "equivalence.md#variants",
        [forward],
    )
