"""`arith-jax compile`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string(
        "topology",
        "v5e:2x2",
        "The device to compile for: h100, or a TPU slice as CHIP:SHAPE.",
        flag_values=values,
    )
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
        cycles = f"{found['estimated_cycles']:,} cycles, " if found["estimated_cycles"] else ""
        lines += [
            f"  {name} needs {found['bytes'] / 1e6:,.1f} MB on each device. For {found['per']}:",
            f"    {cycles}{found['launches']:,g} launches, {found['traffic_bytes'] / 1e6:,.1f} MB "
            f"read and written, {found['host_waits']:g} waits by the host",
        ]
    failed = any(found["error"] for found in result["programs"].values())
    return Report(result, "\n".join(lines), failed)


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config",),
    backend="none",
    examples=(
        "arith-jax compile --config=equivalence_add --topology=h100 --group=32",
        "arith-jax compile --config=tutor --topology=v5e:2x2",
    ),
)
