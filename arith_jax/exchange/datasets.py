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
    """Writes a config's splits as a TFDS dataset, unless they are there, and returns its builder.

    Read them with `as_data_source("train")`, `"test"` or `"ood"`. An example has the texts
    `problem` and `answer`. The other arguments are those of `train_run`.
    """
    experiment = Experiment.from_config(resolve_config(config, overrides))
    return prepared_builder(experiment.task, experiment.config, data_dir, experiment.data.withheld)
