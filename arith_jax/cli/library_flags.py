"""The flags of absl's logging and of JAX, which every command takes."""

import os

from absl import flags, logging

_JAX = "--jax_", "--nojax_"


def define_flags(values: flags.FlagValues, words: list[str], every: bool) -> list[str]:
    """Gives their names. JAX is slow to import, so it waits until one of its flags is there."""
    names = [flag.name for flag in flags.FLAGS.get_flags_for_module("absl.logging")]
    if every or any(word.startswith(_JAX) for word in words):
        import jax

        if "jax_debug_nans" not in flags.FLAGS:
            jax.config.config_with_absl()
        names += [name for name in flags.FLAGS if name.startswith("jax_")]
    for name in names:
        values[name] = flag = flags.FLAGS[name]
        flag.present = 0  # An earlier command in this process may have counted it.
    return names


def apply(values: flags.FlagValues, names: list[str]) -> None:
    given = [name for name in names if values[name].present]
    for name in given:
        if name.startswith("jax_"):
            import jax

            jax.config.update(name, values[name].value)
            os.environ[name.upper()] = str(values[name].value)  # For a sweep's workers.
    if any(not name.startswith("jax_") for name in given):
        flags.FLAGS.mark_as_parsed()
        logging.use_absl_handler()
        if not values["verbosity"].present:
            logging.set_verbosity(logging.INFO)  # As `absl.app` does.
        if values.log_dir:
            os.makedirs(values.log_dir, exist_ok=True)
            logging.get_absl_handler().use_absl_log_file("arith-jax")
