"""Tables of the conditions under which the equivalence effect holds."""

from analysis.common import (
    each,
    finals,
    markdown_table,
    read_result,
    read_seeds,
    swept,
    test_scores,
)
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import Setting
from arith_jax.config.schema import make_config
from arith_jax.experiment import Experiment
from arith_jax.plots.percent import percent, whole_percent

VARIANTS = "v1", "v2", "v3", "v4", "no_two_digits", "longer_b"
_LEARNED = "99% of the test split at"
_HEADER = ["Test correct", "OOD correct", "OOD follows the rule"]


def _scores(setting: Setting) -> list[str]:
    beyond = (each(finals(setting, x)) for x in ("ood_accuracy", "rule_agreement"))
    return [test_scores(setting), *beyond]


def _rule(setting: Setting) -> str:
    return f"`{Experiment.from_config(make_config(setting.runs[0].keys)).data.rule()}`"


def steps_to_learn(setting: Setting) -> list[int | None]:
    """For each seed, the first measurement with 99% of the test split correct."""
    return [
        next((row["step"] for row in run.metrics if row["id_accuracy"] >= 0.99), None)
        for run in setting.runs
    ]


def _learned_at(setting: Setting) -> str:
    return " / ".join("not yet" if x is None else f"{x:,}" for x in steps_to_learn(setting))


def variants() -> str:
    rows = (
        [f"`{name}`", _rule(x), _learned_at(x), *_scores(x)]
        for name in VARIANTS
        for x in swept(f"variants/{name}")
    )
    return markdown_table(["Variant", "Its rule", _LEARNED, *_HEADER], rows)


def two_digits() -> str:
    result = read_result("variants/two_digit_window")
    return markdown_table(
        ["Pairs of 2-digit operands", "Correct"], [[result["pairs"], result["correct"]]]
    )


def conditions() -> str:
    rows = (
        [f"`{x['model.position']}`", f"{x['model.dropout']:g}", _learned_at(x), *_scores(x)[::2]]
        for x in swept("equivalence_conditions")
    )
    return markdown_table(["Positions", "Dropout", _LEARNED, *_HEADER[::2]], rows)


def _late_agreement(run: RunRow) -> str:
    """Its range over the last quarter of the steps, which shows whether the run has settled."""
    start = 0.75 * run.result["step"]
    shares = [row["rule_agreement"] for row in run.metrics if row["step"] >= start]
    return " to ".join(dict.fromkeys(whole_percent(end(shares)) for end in (min, max)))


def scale() -> str:
    rows = (
        [x["model.size"], x["data.train_size"], x["steps"], _learned_at(x), *_scores(x)[::2], late]
        for x in swept("equivalence_scale")
        for late in [" / ".join(map(_late_agreement, x.runs))]
    )
    header = ["Model", "Training pairs", "Steps", _LEARNED, *_HEADER[::2]]
    return markdown_table([*header, "…over the last quarter of the steps"], rows)


def early_stop() -> str:
    (setting,) = swept("early_stop")
    whole, keys = read_seeds("equivalence_add"), ("id_accuracy", "rule_agreement")
    rows = (
        [run.seed, result["step"], result["early_stop"]["steps_saved"]]
        + [f"{percent(result[x])} ({percent(whole[run.seed][x])})" for x in keys]
        for run in setting.runs
        for result in [run.result]
    )
    return markdown_table(["Seed", "Stopped at", "Steps saved", *_HEADER[::2]], rows)


TABLES = [variants, two_digits, conditions, scale, early_stop]
