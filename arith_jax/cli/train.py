"""`arith-jax train`."""

import shlex
from typing import Any

from absl import flags
from ml_collections import ConfigDict

import arith_jax
from arith_jax.cli.command import Command, Report, program
from arith_jax.cli.config_flags import define_config, define_config_keys
from arith_jax.cli.lattice_text import describe_lattice
from arith_jax.cli.lengths import describe_means
from arith_jax.cli.requests import counted, define_dry_run, left_out
from arith_jax.config.model_source import source_of
from arith_jax.config.schema import changed_keys
from arith_jax.plots.percent import percent

_MAX_LINES = 24


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string(
        "workdir",
        None,
        "The run's directory. If it holds this run already, the run resumes.",
        flag_values=values,
    )
    define_dry_run(values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    result = arith_jax.train_run(values.config, values.workdir, dry_run=values.dry_run)
    return counted(result) if values.dry_run else Report(result, _describe(result, values.config))


def _describe(result: dict[str, Any], config: ConfigDict) -> str:
    from arith_jax.data.own_splits import describe_data
    from arith_jax.evals.splits import ACCURACIES

    data, source = config.data, source_of(config)
    resumed = f" (resumed from step {result['resumed_from']:,})" if result["resumed_from"] else ""
    longest, beyond = max(data.digits, data.b_digits or 0), f"problems of length {data.ood_digits}"
    if data.zero_digits:
        beyond = "with other digits where training had 0"
    if config.few_shot:
        done, train = f"Prompted {source.name}, with no training.", "the prompt's own examples"
    else:
        done = f"Trained to step {result['step']:,}{resumed} on {result['platform']['backend']}; "
        done, train = f"{done}loss {result['loss']:.4f}.", "the problems that it saw"
    if data.b_digits and not data.zero_digits:
        beyond = (
            f"{data.ood_digits} x {data.ood_digits} digits, after {data.digits} x {data.b_digits}"
        )
    if data.priming_size:
        beyond += f", after priming on {data.priming_size:,} others"
    titles = {
        "train": f"Train, {train}",
        "test": f"Test, new ones of length up to {longest}",
        "ood": f"OOD, {beyond}",
    }
    lines = [done]
    if (reached := result.get("curriculum_length", longest)) < longest:
        lines.append(f"The curriculum had reached only length {reached}, of {longest}.")
    for split, title in titles.items():
        if (accuracy := result[ACCURACIES[split]]) is not None:
            count = result["counts"].get(split)
            lines.append(f"  {title}: {percent(accuracy)} correct{_in_brackets(count)}")
    if result.get("rule_agreement") is not None:
        lines[-1] += f", {percent(result['rule_agreement'])} follow the rule"
    if count := result.get("validation"):
        lines.append(f"  Validation: {percent(count['accuracy'])} correct{_in_brackets(count)}")
    if earlier := result.get("init_from"):
        lines.append(
            "It started from step {step:,} of {workdir}. {left_out:,} test and OOD problems that "
            "it may have been trained on there are left out.".format(**earlier)
        )
        if taken := earlier.get("taken_over"):
            lines[-1] += f" {taken:,} that were held out there take their place."
        if earlier["new_weights"]:
            lines[-1] += f" New in whole or part: {', '.join(earlier['new_weights'])}."
    lines += left_out(result)
    if stop := result.get("early_stop"):
        invariance = "" if (x := stop["invariance"]) is None else f", and invariance {percent(x)}"
        lines.append(
            f"The early stop saved {stop['steps_saved']:,} steps. Validation accuracy is "
            f"{percent(stop['validation_accuracy'])}{invariance}."
        )
    if "data" in result:
        lines.append(describe_data(result["data"]))
    if "rounds" in result:
        lines += ["", *_by_round(result)]
    if "lattice" in result:
        lines += ["", describe_lattice(result["lattice"])]
    if "lengths" in result:
        lines += ["", *_by_length(result["lengths"]), *left_out(result["lengths"])]
    if grid := result.get("grid"):
        lines.append(f"Mean over both operands' lengths: {percent(grid['mean'])} exact match.")
    where = [f"--workdir={result['workdir']}"]
    if "raised_to" in result:
        lines += ["", f"Its steps have since been raised to {result['raised_to']:,}."]
        where.append(f"--step={result['step']}")
    if "rule_agreement" not in result or not source.reads_symbols:
        lengths = config.test.lengths or ",".join(
            map(str, filter(None, (data.digits, data.ood_digits)))
        )
        command = [program(), "eval", "lengths", *where, f"--lengths={lengths}"]
        changed = {"alpha": "test.alphas", "examples": "test.examples"}.items()
        command += [
            f"--{flag}={config[key]}" for flag, key in changed if key in changed_keys(config)
        ]
        return "\n".join([*lines, "", "For intervals and mistakes:", f"  {shlex.join(command)}"])
    command = [program(), "eval", "lattice", *where]
    if (side := config.options.get("base", 10) ** max(data.ood_digits, longest)) < 10_000:
        command += [f"--{name}=0:{side}" for name in "ab"]
    return "\n".join([*lines, "", "To score the full lattice:", f"  {shlex.join(command)}"])


def _in_brackets(count: dict[str, Any] | None) -> str:
    if count is None:
        return ""
    maybe = f"; {n:,} may have been trained on" if (n := count["maybe_in_training"]) else ""
    return f" ({count['correct']:,} of {count['scored']:,}{maybe})"


def _by_round(result: dict[str, Any]) -> list[str]:
    lines = [f"{'round':>7}{'frontier':>10}{'kept':>10}{'right':>10}"]
    for row in (x for x in result["rounds"] if x["round"]):
        shares = (f"{percent(row[key]):>10}" for key in ("kept_share", "right_share"))
        lines.append(f"{row['round']:>7}{row['frontier']:>10}{''.join(shares)}")
    truth = result["uses_truth"]
    note = (
        f"These rounds use the truth: {truth}." if truth else "No true answer steered the rounds."
    )
    return [*_shortened(lines), note]


def _shortened(lines: list[str]) -> list[str]:
    half = _MAX_LINES // 2
    return [*lines[:half], f"{'...':>7}", *lines[-half:]] if len(lines) > _MAX_LINES else lines


def _by_length(scored: dict[str, Any]) -> list[str]:
    def trained_on(key: str, length: str) -> str:
        seen = scored.get(key, {}).get(length, 0)
        if seen is None:
            return " (some may have been trained on)"
        return f" ({seen:,} trained on)" if seen else ""

    lines = [f"Exact match by length, at alpha {scored['alphas'][0]:g}:"]
    for length, share in scored["accuracy"].items():
        of = f" of {scored['scored'][length]:,}" if "scored" in scored else ""
        if (distinct := scored.get("distinct", {}).get(length, 0)) and distinct < scored["scored"][
            length
        ]:
            of += f" ({distinct:,} different)"
        lines.append(f"{length:>7}: {percent(share)}{of}{trained_on('in_training', length)}")
        lines[-1] += " (self-trained)" * scored.get("self_trained", {}).get(length, False)
        if length in scored["carries"]:
            lines[-1] += f", and {percent(scored['carries'][length])} of the worst-case carries"
            lines[-1] += trained_on("carries_in_training", length)
    lines = _shortened(lines) + describe_means(scored)
    return [*lines, scored["note"]] if "note" in scored else lines


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config", "workdir"),
    backend="hosts",
    examples=(
        "arith-jax train --config=quickstart --workdir=runs/quickstart",
        "arith-jax train --config=equivalence_add --config.seed=1 --workdir=runs/seed1",
    ),
)
