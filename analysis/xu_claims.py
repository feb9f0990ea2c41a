"""The claims of Xu et al. 2023."""

import itertools
import statistics
from collections.abc import Iterator

from analysis.claim import ALL, NONE, Claim, size_of
from analysis.common import LATTICES, each, finals, one_of, read_result, read_seeds, swept
from analysis.variant_tables import learned_at, steps_to_learn
from arith_jax.plots.groups import Setting
from arith_jax.plots.percent import percent

RECIPE = {"model.position": "absolute", "model.dropout": 0.1}
_REMARK = "Section 4.2: a remark, with no figure"
_VARIANTS = {
    "v1": ("With units always 0 in training, it ignores the units", "Table 3, V1: 100%"),
    "v2": ("With tens always 0, it ignores the tens", "Table 3, V2: 100%"),
    "v3": ("The rule holds with the answer not reversed", "Table 3, V3: 100%"),
    "v4": ("The rule holds for 7-digit operands", "Table 3, V4: 100%"),
    "no_two_digits": ("Classes also form after training on 1 and 3 digits alone", _REMARK),
    "longer_b": ("After training on a longer b, each operand has its own modulus", _REMARK),
}


def claims() -> Iterator[Claim]:
    runs = [{"settings": {}, "result": run} for run in read_seeds("equivalence_add").values()]
    adder, (multiplier,) = Setting(runs), swept("equivalence_mul")
    add, multiply = "train --config=equivalence_add", "train --config=equivalence_mul"
    yield _in_range_only("Addition", adder, add)
    yield _in_range_only("2-digit multiplication", multiplier, f"{multiply}:size=cpu")
    yield from _lattices()
    yield _follows(
        "2-digit multiplication follows its rule",
        "Figure 2: 100%",
        multiplier,
        f"{multiply}:size=cpu",
    )
    yield Claim(
        "3-digit multiplication follows its rule", "Figures 1 and 2: 100%", "", [], multiply
    )
    yield from _instruments()
    yield from _scale()
    for name, (claim, source) in _VARIANTS.items():
        (setting,) = swept(f"variants/{name}")
        preset = "equivalence_add" if name == "v3" else "quickstart"
        yield _follows(claim, source, setting, f"train --config={preset}:variant={name}")
    yield _slowdown()
    (stopped,) = swept("early_stop")
    saved = [x["steps_saved"] for x in finals(stopped, "early_stop")]
    kept = finals(stopped, "id_accuracy")
    yield Claim(
        "Training can stop once the classes have formed",
        "Section 7: no figure",
        f"Saves {' / '.join(f'{x:,}' for x in saved)} steps, with a test accuracy of {each(kept)}% "
        f"({size_of(stopped)})",
        [x > 0 and y >= ALL for x, y in zip(saved, kept, strict=True)],
        f"{add} --config.early_stop.enabled",
    )


def _in_range_only(task: str, setting: Setting, command: str) -> Claim:
    near, far = finals(setting, "id_accuracy"), finals(setting, "ood_accuracy")
    return Claim(
        f"{task} is right in range, and wrong beyond it",
        "Figure 1: 100% and 0%",
        f"{each(near)}% and {each(far)}% ({size_of(setting)})",
        [x >= ALL and y <= NONE for x, y in zip(near, far, strict=True)],
        command,
    )


def _follows(claim: str, source: str, setting: Setting, command: str) -> Claim:
    shares = finals(setting, "rule_agreement")
    ours = f"{' / '.join(map(percent, shares))} ({size_of(setting)})"
    return Claim(claim, source, ours, [x >= ALL for x in shares], command)


def _lattices() -> Iterator[Claim]:
    for folder, claim, source, flags in [
        ("lattice", "Every sum below 10⁴ follows the rule", "Figure 2: 100%", ""),
        (
            "five_digits",
            "So do 5-digit sums",
            "Section 4: 100%",
            " --a=10000:100000 --b=10000:100000 --sample=100000",
        ),
    ]:
        results = [read_result(f"{folder}/{name}") for name in LATTICES]
        shares = [x["rule_matches"] / x["pairs"] for x in results]
        ours = "{} of {:,} pairs for the authors' model, and {} for seed 0 of ours".format(
            percent(shares[0]), results[0]["pairs"], percent(shares[1])
        )
        yield Claim(claim, source, ours, [x >= ALL for x in shares], f"eval lattice{flags}")


def _instruments() -> Iterator[Claim]:
    means = [read_result(f"distances/{x}")["mean_distance"] for x in ("model_s2", "multiply")]
    yield Claim(
        "Equivalent problems get the same probabilities",
        "Figure 3: alike by eye",
        "A mean distance of {:.1e} for the authors' adder, and {:.1e} for seed 0 of our 2-digit "
        "multiplier".format(*means),
        [x <= NONE for x in means],
        "eval probs --a=0:10000 --b=0:10000",
    )
    shares = [x["separation"] for x in read_result("repr/authors")["panels"]]
    yield Claim(
        "Hidden states sort by the units digit as accuracy rises",
        "Figure 4: mixed, then separate",
        f"{each(shares)}% of neighbours match: untrained, then the authors' three checkpoints",
        [all(x <= y for x, y in itertools.pairwise(shares)), shares[-1] >= ALL],
        "eval repr",
    )


def _scale() -> Iterator[Claim]:
    settings, command = swept("equivalence_scale"), "sweep --config=equivalence_scale"
    shares = [(x, finals(x, "rule_agreement")) for x in settings]
    yield Claim(
        "The rule forms in nano and micro, on more data too",
        "Figure 5: towards 100%",
        "; ".join(
            f"{x['model.size']} on {x['data.train_size']:,}: {each(y)}% at step {x['steps']:,}"
            for x, y in shares
        )
        + f" ({len(settings[0].runs)} seed)",
        [share >= ALL for _, seeds in shares for share in seeds],
        f"{command}:size=cpu",
    )
    yield Claim("It forms in mini", "Figure 5: towards 100%", "", [], command)


def _slowdown() -> Claim:
    (forward,), reverse = swept("variants/v3"), one_of("equivalence_conditions", RECIPE)
    usual = statistics.median(x or float("inf") for x in steps_to_learn(reverse))
    ends = zip(steps_to_learn(forward), finals(forward, "step"), strict=True)
    return Claim(
        "Without reversal, learning takes several times as long (checked as over twice)",
        "7.44 times",
        f"99% of the test split at step {learned_at(forward)}, against {learned_at(reverse)} "
        f"({size_of(forward)})",
        [(learned or last) > 2 * usual for learned, last in ends],
        "train --config=equivalence_add:variant=v3",
    )
