"""`arith-jax show`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys


def _run(values: flags.FlagValues, problems: list[str]) -> Report:
    import jax.numpy as jnp

    from arith_jax.data.encoding import encode, symbols_of
    from arith_jax.experiment import Experiment

    experiment = Experiment.from_config(values.config)
    problem = experiment.task.read_problem(problems[0])
    prompt, target, mask = (array[0] for array in encode(experiment.format, [problem]))
    locator = experiment.model.locator()
    ids = jnp.concatenate([prompt, target])
    symbols = symbols_of(experiment.format, prompt) + symbols_of(experiment.format, target)
    rows = {
        "tokens": list(symbols),
        "ids": ids.tolist(),
        "positions": locator.locate(locator.begin(prompt, None), ids)[1].tolist(),
        "loss_mask": [0] * len(prompt) + mask.astype(int).tolist(),
    }
    text = experiment.format.join(symbols)
    width = 1 + max(len(str(cell)) for row in rows.values() for cell in row)
    table = (
        f"{name:<10}" + "".join(f"{cell:>{width}}" for cell in row) for name, row in rows.items()
    )
    return Report({"text": text, **rows}, "\n".join([text, "", *table]))


COMMAND = Command(
    run=_run,
    define_flags=define_config,
    define_more_flags=define_config_keys,
    required=("config",),
    argument="PROBLEM",
    examples=("arith-jax show --config=equivalence_add 349+705",),
)
