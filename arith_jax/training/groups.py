"""Decides which runs can train together in one compiled program, and how many should."""

from ml_collections import ConfigDict

from arith_jax.config.model_source import source_of
from arith_jax.config.schema import flatten
from arith_jax.experiment import Experiment
from arith_jax.runtime import tuning

SCALAR_KEYS = (
    "seed",
    "data.train_size",
    "data.alpha",
    "data.carry_share",
    "model.dropout",
    "model.embedding_std",
    "model.init_std",
)
_OPTIMIZER_NUMBERS = (
    *("learning_rate", "final_share", "warmup_steps"),
    *("beta1", "beta2", "weight_decay", "clip_norm"),
)


def optimizer_arguments(config: ConfigDict) -> tuple[str, ...]:
    """Returns the keys under `optimizer` whose values the compiled step takes as arguments.

    Runs in one group may differ in these values. A user's optimizer has no such keys, so its values
    are compiled into the step as constants.
    """
    is_users = ":" in config.optimizer.name  # A user's function may need Python's own numbers.
    return () if is_users else _OPTIMIZER_NUMBERS


def group_key(config: ConfigDict) -> str:
    """Returns a key that is equal for runs that can train together in one program.

    The key covers the whole config, except for the values in which the runs of a group may differ.
    """
    scalars = set(SCALAR_KEYS if source_of(config).reads_symbols else ())
    if scalars:
        scalars |= {f"optimizer.{key}" for key in optimizer_arguments(config)}
    return repr([item for item in flatten(config).items() if item[0] not in scalars])


def best_group_size(config: ConfigDict, platform: str, devices: int) -> int:
    """Returns how many runs should share a program.

    A small model leaves most of an accelerator idle. A CPU gets a run on each core.
    """
    # Under `vmap`, a batch would be computed at every bucket's size.
    if platform == "cpu" or config.data.bucket_lengths or not source_of(config).reads_symbols:
        return 1
    experiment = Experiment.from_config(config)
    shape, longest = experiment.shape, max(experiment.data.space.widths)
    tokens = int(experiment.format.layout.extents.tokens[longest - 1])
    stream = config.batch_size * tokens * shape.depth * (shape.width + shape.heads * tokens // 4)
    on_each = min(tuning.MAX_RUNS_ON_A_DEVICE, tuning.GROUP_ACTIVATIONS // stream)
    return max(1, on_each * devices)
