"""Weights and optimiser state on disk, through orbax: `checkpoints/STEP/{params,training}`."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from arith_jax.errors import InputError
from arith_jax.files import FORMAT_VERSION


def saved_steps(directory: Path) -> list[int]:
    """Orbax gives a checkpoint its step's name only once it is complete."""
    return sorted(int(entry.name) for entry in directory.glob("*") if entry.name.isdecimal())


def save(directory: Path, step: int, **items: Any) -> None:
    import orbax.checkpoint as ocp  # Slow to import, and an error message should not wait for it.

    arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
    with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
        checkpointer.save(
            directory.absolute() / str(step),
            ocp.args.Composite(**arguments),
            custom_metadata={"format_version": FORMAT_VERSION},
        )


def restore(directory: Path, step: int, item: str, like: Any) -> Any:
    """One item, as NumPy arrays with the structure and shapes of `like`."""
    import orbax.checkpoint as ocp

    path = directory.absolute() / str(step) / item
    target = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            restored = checkpointer.restore(path, ocp.args.StandardRestore(target))
    except Exception as error:  # Orbax and tensorstore raise many kinds, plain Exception included.
        raise InputError(
            f"Cannot read the checkpoint {path}: it is damaged, or belongs to another model."
        ) from error
    if jax.tree.map(np.shape, restored) != jax.tree.map(np.shape, target):
        raise InputError(f"The checkpoint {path} does not fit the model in this run's config.")
    return restored
