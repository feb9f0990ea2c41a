"""`arith-jax list`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.config.keys import KEYS
from arith_jax.config.presets import describe_preset, preset_files


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.formats import FORMATS
    from arith_jax.models import MIXERS
    from arith_jax.positions.registry import POSITIONS
    from arith_jax.tasks import TASKS

    names = {"tasks": list(TASKS), "formats": list(FORMATS), "positions": list(POSITIONS)}
    names["mixers"] = list(MIXERS)
    names["markers"] = list(KEYS["format.markers"].choices)
    names["architectures"] = list(KEYS["model.architecture"].choices)
    presets = list(preset_files())
    lines = [f"{kind + ':':<15}{', '.join(entries)}" for kind, entries in names.items()]
    lines += ["presets:", *(f"  {name:<24}{describe_preset(name)}" for name in presets)]
    return Report({**names, "presets": presets}, "\n".join(lines))


COMMAND = Command(run=_run, backend="none", examples=("arith-jax list --json",))
