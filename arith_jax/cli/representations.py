"""`arith-jax eval repr`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.config.schema import comma_list
from arith_jax.errors import InputError
from arith_jax.plots.percent import percent

_MAX_PANELS = 24
_DEFAULT_PANELS = 8


def _define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The run that stores the result.", flag_values=values)
    text = "Checkpoints, between commas. Default: up to 8, or with several runs each one's newest."
    flags.DEFINE_string("steps", None, text, flag_values=values)
    flags.DEFINE_integer(
        "examples",
        2_000,
        "The number of problems. Half of them lie in the training range.",
        flag_values=values,
    )
    flags.DEFINE_integer(
        "seed", 0, "The seed that draws the problems. Default: 0.", flag_values=values
    )


def _run(values: flags.FlagValues, others: list[str]) -> Report:
    from arith_jax.cli.stored import store
    from arith_jax.evals.loaded_model import LoadedModel
    from arith_jax.evals.representations import representations
    from arith_jax.plots.representations import representations_figure
    from arith_jax.storage.checkpoints import saved_steps

    steps = [] if values.steps is None else comma_list("--steps", values.steps, int)
    if (1 + len(others)) * max(len(steps), 1) > _MAX_PANELS:
        raise InputError(f"`eval repr` shows at most {_MAX_PANELS} checkpoints.")
    runs = list(map(LoadedModel.load, [values.workdir, *others]))
    if not steps and not others:
        saved, last = saved_steps(runs[0].run.checkpoints), _DEFAULT_PANELS - 1
        steps = sorted({saved[i * (len(saved) - 1) // last] for i in range(_DEFAULT_PANELS)})
    models = [run.at(step) for run in runs for step in steps] or runs
    result = representations(models, values.examples, values.seed)
    path = runs[0].result_path("repr", others, steps, values.examples, values.seed)
    stored = store(path, result, representations_figure(result))

    lines = [f"{'step':>9}{'correct':>10}{'separation':>12}{'in all dimensions':>19}  run"]
    for x in result["panels"]:
        shares = f"{x['separation']:>12.3f}{x['full_separation']:>19.3f}"
        lines.append(f"{x['step']:>9,}{percent(x['id_accuracy']):>10}{shares}  {x['workdir']}")
    lines += [
        "",
        f"Separation is the share of {len(result['problems']):,} problems whose nearest neighbour "
        f"has the same {result['class']}. Chance is {result['chance']:.3f}.",
        f"Figure: {stored['figure']}",
    ]
    return Report(stored, "\n".join(lines))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    argument="OTHER_RUN",
    repeated=True,
    optional=True,
    backend="hosts",
    examples=(
        "arith-jax eval repr --workdir=runs/quickstart",
        "arith-jax eval repr --workdir=runs/model_14 runs/model_51 runs/model_s2",
    ),
)
