"""The flags that say where a command runs, and what they do round it."""

import os
import pathlib
import sys

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say

_OF_A_HOST = "coordinator", "hosts", "host_id"
NAMES = "require_platform", "deterministic", "profile", "distributed", *_OF_A_HOST


def define_flags(command: Command, values: flags.FlagValues) -> None:
    platforms = ["cpu", "gpu", "cuda", "tpu"]
    flags.DEFINE_enum(
        "require_platform",
        None,
        platforms,
        "Stops the command at once unless JAX has this kind of device.",
        flag_values=values,
    )
    text = "Makes a GPU give the same bits every time, at some cost in speed."
    flags.DEFINE_bool("deterministic", False, text, flag_values=values)
    if command.backend == "hosts":
        flags.DEFINE_string(
            "profile",
            None,
            "A directory for a profile of training and decoding, for XProf or Perfetto.",
            flag_values=values,
        )
        flags.DEFINE_bool(
            "distributed",
            False,
            "Runs the command together with other hosts, which all run the same.",
            flag_values=values,
        )
        flags.DEFINE_string(
            "coordinator",
            None,
            "The ADDRESS:PORT of host 0, where JAX cannot find the hosts itself.",
            flag_values=values,
        )
        flags.DEFINE_integer(
            "hosts", None, "The number of hosts, with --coordinator.", 1, flag_values=values
        )
        flags.DEFINE_integer(
            "host_id",
            None,
            "The number of this host, counted from 0, with --coordinator.",
            flag_values=values,
        )


def run_on_machine(command: Command, values: flags.FlagValues, arguments: list[str]) -> Report:
    if values.deterministic:  # XLA reads it when it starts, here and in a sweep's workers.
        earlier = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"{earlier} --xla_gpu_deterministic_ops=true"
    if command.backend == "workers" or (command.backend == "none" and not values.require_platform):
        return command.run(values, arguments)
    from arith_jax.runtime import backend, profiling

    if command.backend == "hosts":
        _join(values, arguments)
    if values.require_platform:
        backend.require_platform(values.require_platform)
    backend.before_compiling[:] = [lambda: say(backend.in_words(backend.describe()))]
    try:
        with profiling.profiling(_profile_directory(values)):
            report = command.run(values, arguments)
        for announce in backend.before_compiling:
            announce()
    finally:
        backend.before_compiling.clear()
    report.content.setdefault("platform", backend.describe())
    return report


def _profile_directory(values: flags.FlagValues) -> pathlib.Path | None:
    from arith_jax.storage import paths

    if "profile" not in values or values.profile is None:
        return None
    if paths.is_remote(values.profile):
        raise InputError("--profile takes a local directory.")
    return pathlib.Path(paths.path_of(values.profile))


def _join(values: flags.FlagValues, arguments: list[str]) -> None:
    from arith_jax.runtime import backend

    if not values.distributed:
        if given := [name for name in _OF_A_HOST if values[name].present]:
            raise InputError(f"--{given[0]} needs --distributed.")
        return
    backend.configure()
    hosts.join(values.coordinator, values.hosts, values.host_id)
    # The library that connects CPUs writes to standard output, which is kept for the result.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    own = *NAMES, "workdir", "json", "config", "log_dir"
    shared = {name: str(values[name].value) for name in values if name not in own}
    hosts.require_same("command line", [shared, arguments])
    hosts.require_same("number of devices", len(backend.local_devices()))
