"""A config's splits, for other tools to read through TensorFlow Datasets."""

from collections.abc import Mapping
from typing import Any

import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from arith_jax.config.presets import resolve_config
from arith_jax.data.tfds import prepared_builder
from arith_jax.experiment import Experiment
from arith_jax.types import PathLike


def tfds_builder(
    config: PathLike | ConfigDict,
    data_dir: PathLike,
    overrides: Mapping[str, Any] | None = None,
) -> tfds.core.DatasetBuilder:
    """Writes a config's problems as a dataset of TensorFlow Datasets, and returns its builder.

    If `data_dir` already holds the dataset, nothing is written again. Writing needs Linux and a
    local directory, but neither TensorFlow nor a network. A config that takes its problems from
    `data.train_file` or `data.test_file` is refused.

    Args:
        config: A preset's name, the path of a config file, or a `ConfigDict`.
        data_dir: The directory in which the dataset is stored.
        overrides: Config keys to change, with their new values, as in `{"seed": 1}`.

    Returns:
        A prepared `DatasetBuilder`. Read a split with `as_data_source("train")`, or likewise with
        "test" or "ood". A split that has no problems is left out. Each example has the texts
        `problem` and `answer`, as bytes.

    Example:
        >>> sizes = {"data.train_size": 100, "data.test_size": 20}
        >>> builder = arith_jax.tfds_builder("quickstart", "datasets", sizes)
        >>> example = builder.as_data_source("test")[0]  # Has "problem" and "answer".
    """
    experiment = Experiment.from_config(resolve_config(config, overrides))
    return prepared_builder(experiment.task, experiment.config, data_dir, experiment.data.withheld)
