"""`arith-jax check`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.conformance.checks import architectures_of, check_config

    passed = {}
    for name in architectures_of(values.config):
        try:
            passed[name] = check_config(values.config, {"model.architecture": name})
        except AssertionError as fault:
            cause = f"With the architecture {name}: {fault}"
            return Report({"passed": passed, "fault": cause}, f"Failed. {cause}", failed=True)
    lines = [f"  {check}" for check in passed["decoder"]]
    text = "\n".join([f"Passed with {' and '.join(passed)}:", *lines])
    return Report({"passed": passed, "fault": None}, text)


COMMAND = Command(
    run=_run,
    define_flags=define_config,
    define_more_flags=define_config_keys,
    required=("config",),
    examples=("arith-jax check --config=column_add --config.model.position=my_pieces:Nearby",),
)
