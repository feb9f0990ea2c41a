"""`arith-jax compile`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("topology", "v5e:2x2", "The chip and the slice.", flag_values=values)
    text = "Also compile a sweep's group of this many runs."
    flags.DEFINE_integer("group", 1, text, 1, 10_000, flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.compiling.estimate import estimate

    result = estimate(values.config, values.topology, values.group)
    lines = [f"For {result['topology']}, by the compiler's estimates. Nothing was run."]
    for name, found in result["programs"].items():
        if found["error"]:
            lines.append(f"  {name} does not compile: {found['error']}")
            continue
        lines.append(f"  {name}: {found['bytes'] / 1e6:,.1f} MB on each chip")
        if found["estimated_cycles"]:
            lines[-1] += f", and {found['estimated_cycles']:,} cycles for {found['per']}"
    failed = any(found["error"] for found in result["programs"].values())
    return Report(result, "\n".join(lines), failed)


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config",),
    backend="none",
    examples=("arith-jax compile --config=equivalence_add --topology=v5e:2x2 --group=32",),
)
